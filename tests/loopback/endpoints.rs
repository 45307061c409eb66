//! `--endpoints`: etcd with no Kubernetes at all.

use etcd_guard_tests::command::{Command, Signal};
use etcd_guard_tests::loopback::{Authority, Hosts, Layout, Sandbox};
use etcd_guard_tests::prelude::*;

fn hosts(count: u8) -> Hosts {
    Hosts::start(Sandbox::unguarded(), count)
}

fn plugin(line: &str) -> Command {
    Command::plugin().kubeconfig("/no/such/file").line(line)
}

/// Names only the first member. The others must be found through it.
fn direct(hosts: &Hosts, line: &str) -> Command {
    plugin(line).args(["--endpoints", &hosts.ctl.endpoint(0)]).args(&hosts.ctl.credentials)
}

#[test]
fn status_move_leader_and_remove_work_over_mutual_tls() {
    let mut hosts = hosts(3);
    Status::from(direct(&hosts, "status -o json").run().succeeds()).counts(3, 3);

    direct(&hosts, "move-leader host-1").run().succeeds();
    assert_eq!(hosts.ctl.leader(), 1);

    hosts.kill(2);
    assert_eq!(Status::from(direct(&hosts, "status -o json").run().exits(4)).member("host-2").health, "down");
    direct(&hosts, "remove host-1 --yes").run().exits(3).says(ONE_OF_TWO);
    direct(&hosts, "remove host-2").run().exits(3).says("--yes");
    assert_eq!(hosts.ctl.members().len(), 3);

    direct(&hosts, "remove host-2 --yes").run().succeeds();
    direct(&hosts, "remove host-1 --yes").run().succeeds();
    direct(&hosts, "remove host-0 --yes").run().exits(3).says(LAST_MEMBER);
    assert_eq!(hosts.ctl.voters(), ["host-0"]);
}

#[test]
fn scale_and_replace_are_refused() {
    let hosts = hosts(3);
    direct(&hosts, "scale --replicas 5 --yes").run().exits(3).says("we do not start or stop its processes");
    direct(&hosts, "replace host-1 --yes --delete-data").run().exits(3).says("something else starts them");
    assert_eq!(hosts.ctl.members().len(), 3);
}

#[test]
fn endpoints_are_taken_as_people_type_them_and_one_that_hangs_holds_nothing_up() {
    let mut hosts = hosts(3);
    let [a, b, c] = [0, 1, 2].map(|ordinal| hosts.address(ordinal));
    let credentials = hosts.ctl.credentials.clone();
    let status = |list: &str| plugin("status -o json --endpoints").arg(list).args(&credentials).run();

    for list in
        [format!("https://{a}:2379, https://{b}:2379 ,"), format!("{a}:2379,{b}:2379"), format!(" {c} ")]
    {
        Status::from(status(&list).succeeds()).counts(3, 3);
    }

    hosts.ctl.make_leader(1);
    hosts.signal(0, Signal::Stop);
    Status::from(status(&format!("{a}:2379,{b}:2379")).exits(4).took_under(PROMPTLY)).counts(2, 3);
}

#[test]
fn etcdctls_variables_stand_in_for_the_flags() {
    let hosts = hosts(1);
    let flags = hosts.ctl.credentials.iter().filter_map(|flag| flag.strip_prefix("--")?.split_once('='));
    let command = plugin("status -o json").env("ETCDCTL_ENDPOINTS", hosts.ctl.endpoint(0));
    let command = flags
        .fold(command, |command, (name, path)| command.env(format!("ETCDCTL_{}", name.to_uppercase()), path));
    Status::from(command.run().succeeds()).counts(1, 1);
}

#[test]
fn a_password_is_taken_from_a_flag_or_a_variable_and_never_printed() {
    let mut etcd = Layout::new(Sandbox::unguarded(), "etcd", 2).start();
    etcd.ctl.require_password("sesame");
    let status = plugin("status -o wide --endpoints").arg(format!("{}:2379", etcd.address(0)));

    status.clone().line("--user root:sesame").run().succeeds().never_says("sesame");
    status.clone().env("ETCDCTL_USER", "root").env("ETCDCTL_PASSWORD", "sesame").run().succeeds();
    status.line("--user root:barley").run().exits(1).says("password").never_says("barley");

    plugin("remove etcd-1 --yes --user root:sesame --endpoints").arg(etcd.ctl.endpoint(0)).run().succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(1));
}

#[test]
fn pem_files_work_as_people_save_them_and_bad_ones_are_named() {
    let hosts = hosts(1);
    let (ca, client, stranger) =
        (hosts.authority.cert(), hosts.authority.client("me"), Authority::new("stranger"));
    let status = |ca: &str, cert: &str, key: &str| {
        let files = [("cacert", ca), ("cert", cert), ("key", key)];
        let flags =
            files.map(|(flag, pem)| format!("--{flag}={}", hosts.file(&format!("my-{flag}.pem"), pem)));
        plugin("status --endpoints").arg(hosts.ctl.endpoint(0)).args(flags).run()
    };
    let from_windows = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let both = format!("# mine\n{}{}", client.key, client.cert);

    status(&from_windows(&ca), &from_windows(&client.cert), &from_windows(&client.key)).succeeds();
    status(&format!("{}subject=etcd\n{ca}", stranger.cert()), &both, &both).succeeds();

    let outsider = stranger.client("me");
    for (failure, cause) in [
        (status("not PEM", &client.cert, &client.key), "my-cacert.pem"),
        (status(&ca, &client.cert, ""), "my-key.pem"),
        (status(&ca, &client.cert, &outsider.key), "key"),
        (status(&stranger.cert(), &client.cert, &client.key), "certificate"),
        (status(&ca, &outsider.cert, &outsider.key), "certificate"),
    ] {
        failure.exits(1).says(cause).took_under(PROMPTLY);
    }
}

#[test]
fn an_endpoint_that_leads_nowhere_is_named() {
    let nowhere = Sandbox::unguarded().level.closed_address();
    plugin("status --endpoints").arg(&nowhere).run().exits(1).says(&nowhere).took_under(PROMPTLY);
    plugin("status --endpoints ftp://127.0.0.1").run().exits(2).says("ftp://");
}

#[test]
fn repair_spares_a_member_that_is_only_away_though_it_was_not_listed() {
    let mut hosts = hosts(3);
    hosts.ctl.make_leader(0);
    hosts.kill(2);

    direct(&hosts, "repair --yes --grace 0s").run().succeeds().says("Left host-2 alone");
    assert_eq!(hosts.ctl.members().len(), 3);
}

#[test]
fn a_member_that_is_started_with_the_printed_settings_is_promoted() {
    let mut hosts = hosts(3);
    let url = hosts.peer_url(3);
    let line = format!("add host-3 --peer-url {url}");
    direct(&hosts, &format!("{line} --dry-run")).run().succeeds().says("nothing was changed");
    direct(&hosts, &format!("add host-1 --peer-url {url} --yes"))
        .run()
        .exits(3)
        .says("has a member named host-1 already");
    assert!(hosts.ctl.members().are_voters(3));

    // No one starts it. It has no vote, and the same command carries on.
    direct(&hosts, &format!("{line} --yes --timeout 1s")).run().exits(1).says(TIMED_OUT);
    let learner = hosts.ctl.members().learner().unwrap().id;
    let mut add = direct(&hosts, &format!("{line} --yes")).spawn();
    add.wait_until_it_says("ETCD_INITIAL_CLUSTER_STATE");
    let script = format!(
        "{}\necho $ETCD_NAME $ETCD_INITIAL_ADVERTISE_PEER_URLS $ETCD_INITIAL_CLUSTER $ETCD_INITIAL_CLUSTER_STATE",
        add.output().stdout.lines().take(4).collect::<Vec<_>>().join("\n")
    );
    let values = hosts.paste(&script).stdout;
    let values: Vec<_> = values.split_whitespace().collect();
    assert_eq!(values[..2], ["host-3", url.as_str()]);
    hosts.run(3, values[2], values[3]);

    add.wait().succeeds();
    assert_eq!((hosts.ctl.voters().len(), hosts.ctl.member(3).id), (4, learner));
}
