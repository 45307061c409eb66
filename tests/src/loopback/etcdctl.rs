//! Asks etcd itself, through its own client, so that no outcome rests on the code under test.

use super::network::Subnet;
use super::{Authority, Sandbox};
use crate::command::{Command, Output};
use crate::members::{Member, Members};
use crate::wait::eventually;

/// Members are named by ordinal. Questions about the whole cluster go to the first that answers.
#[derive(Clone)]
pub struct Etcdctl {
    pub(super) subnet: Subnet,
    pub(super) scheme: &'static str,
    /// Certificates and passwords, as flags that the plugin takes too.
    pub credentials: Vec<String>,
}

impl Etcdctl {
    pub(super) fn with_tls(sandbox: &Sandbox, authority: &Authority) -> Self {
        let client = authority.client("root");
        let files = [("cacert", authority.cert()), ("cert", client.cert), ("key", client.key)];
        let credentials =
            files.map(|(flag, pem)| format!("--{flag}={}", sandbox.file(&format!("{flag}.pem"), pem)));
        Self { subnet: sandbox.subnet, scheme: "https", credentials: credentials.into() }
    }

    /// Turns authentication on, and logs in as root from here on.
    #[track_caller]
    pub fn require_password(&mut self, password: &str) {
        for line in [
            &format!("user add root:{password}"),
            "role add root",
            "user grant-role root root",
            "auth enable",
        ] {
            self.run(line);
        }
        self.credentials.push(format!("--user=root:{password}"));
    }

    pub fn endpoint(&self, ordinal: u8) -> String {
        format!("{}://{}:2379", self.scheme, self.subnet.member(ordinal))
    }

    pub fn on(&self, ordinal: u8, line: &str) -> Output {
        self.command(ordinal, line).run()
    }

    pub fn command(&self, ordinal: u8, line: &str) -> Command {
        let etcdctl = Command::new("etcdctl").args(["--endpoints", &self.endpoint(ordinal)]);
        etcdctl.args(&self.credentials).line("--dial-timeout=3s --command-timeout=3s").line(line)
    }

    /// Repeats `line` until some member accepts it.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        let mut ordinals = (0..10).cycle();
        eventually(&format!("etcd accepts `{line}`"), || {
            let ordinal = ordinals.by_ref().take(10).find(|&ordinal| self.listens(ordinal));
            self.on(ordinal.unwrap_or(0), line)
        })
    }

    fn listens(&self, ordinal: u8) -> bool {
        std::net::TcpStream::connect((self.subnet.member(ordinal), 2379)).is_ok()
    }

    #[track_caller]
    pub fn members(&self) -> Members {
        Members::through(|line| self.run(line))
    }

    #[track_caller]
    pub fn voters(&self) -> Vec<String> {
        self.members().voters().map(|member| member.name.clone()).collect()
    }

    #[track_caller]
    pub fn member(&self, ordinal: u8) -> Member {
        let host = format!("//{}:", self.subnet.member(ordinal));
        let is_there = |member: &&Member| member.peer_urls.iter().any(|url| url.contains(&host));
        self.members().iter().find(is_there).cloned().expect("a member with that ordinal")
    }

    #[track_caller]
    pub fn remove(&self, ordinal: u8) {
        let member = self.member(ordinal);
        let members = self.members();
        let survivor = members.iter().map(ordinal_of).find(|&other| other != ordinal && self.listens(other));
        let survivor = survivor.expect("another member that runs");
        eventually("the member is removed", || {
            let removal = self.on(survivor, &format!("member remove {}", member.hex_id()));
            removal.ok() || removal.contains("member not found")
        });
        self.wait_until_healthy([survivor]);
    }

    /// The leader's ordinal.
    #[track_caller]
    pub fn leader(&self) -> u8 {
        eventually("there is a leader", || {
            let leader = self.run("endpoint status -w json").json()[0]["Status"]["leader"].as_u64()?;
            self.members().iter().find(|member| member.id == leader).map(ordinal_of)
        })
    }

    #[track_caller]
    pub fn make_leader(&self, ordinal: u8) {
        let id = self.member(ordinal).hex_id();
        eventually("it leads", || {
            let leader = self.leader();
            leader == ordinal || self.on(leader, &format!("move-leader {id}")).ok()
        });
    }

    /// Until each of them serves a linearizable read.
    #[track_caller]
    pub fn wait_until_healthy(&self, ordinals: impl IntoIterator<Item = u8>) {
        for ordinal in ordinals {
            eventually(&format!("member {ordinal} listens"), || self.listens(ordinal));
            eventually(&format!("member {ordinal} serves a read"), || self.on(ordinal, "get health"));
        }
    }

    #[track_caller]
    pub fn takes_writes(&self) {
        self.run("put written yes");
    }
}

fn ordinal_of(member: &Member) -> u8 {
    let hosts = member.peer_urls.iter().filter_map(|url| url.split("//").nth(1)?.split(':').next());
    let address = hosts.filter_map(|host| host.parse::<std::net::Ipv4Addr>().ok()).next();
    address.expect("a peer URL with an address").octets()[3] - 10
}
