//! Reads and writes the notation that `verdicts.txt` and `plans.txt` explain.

use crate::quorum::{
    Awaited, Change, Cluster, Consensus, Data, Goal, Health, Lifecycle, ManagedBy, Member, MemberId,
    NodeState, Policy, Refusal, Role, Seat, SeatState, Selection, Sizes, Sizing, Step, Task, Volume, Who,
    majority,
};

pub(crate) fn cluster(text: &str) -> Cluster {
    let (notes, places): (Vec<_>, Vec<_>) = text.split_whitespace().partition(|word| word.starts_with('('));
    let mut cluster = Cluster::default();
    for (number, place) in places.into_iter().enumerate() {
        add(&mut cluster, number, place);
    }
    if cluster.count_voters(Health::Healthy) >= majority(cluster.voter_count()) {
        cluster.consensus = Consensus::Serving;
    }
    for note in notes {
        match note.trim_matches(['(', ')']) {
            "serving" => cluster.consensus = Consensus::Serving,
            "leaderless" => cluster.consensus = Consensus::Leaderless,
            "borrowed" => cluster.template_borrowed = true,
            other => cluster.owner_size = Some(other.strip_prefix("size=").expect(note).parse().unwrap()),
        }
    }
    cluster
}

pub(super) fn healthy_voter(id: MemberId, name: String) -> Member {
    let (leader, leaving, ephemeral) = (false, false, false);
    let (role, health, data) = (Role::Voter, Health::Healthy, Data::Intact);
    Member { id, name, role, leader, health, leaving, data, ephemeral }
}

pub(super) fn open_seat(position: usize) -> Seat {
    Seat {
        name: position.to_string(),
        member: None,
        state: SeatState::Open,
        position: Some(position),
        volume: Volume::Absent,
        invited: false,
        marked: false,
        young: false,
        node: None,
    }
}

fn add(cluster: &mut Cluster, number: usize, place: &str) {
    let mut member = healthy_voter(MemberId(number as u64), number.to_string());
    let mut seat = Seat { member: Some(member.id), volume: Volume::Current, ..open_seat(number) };
    let mut hosted = true;
    for word in place.split('+') {
        match word {
            "up" => {}
            "down" => member.health = Health::Down,
            "unknown" => member.health = Health::Unknown,
            "none" => (seat.member, seat.volume) = (None, Volume::Absent),
            "_" => (seat.member, seat.volume, seat.state) = (None, Volume::Absent, SeatState::Closed),
            "leader" => member.leader = true,
            "leaving" => member.leaving = true,
            "learner" => member.role = Role::Learner { caught_up: true, promoting: false },
            "lagging" => member.role = Role::Learner { caught_up: false, promoting: false },
            "promoting" => member.role = Role::Learner { caught_up: true, promoting: true },
            "unverified" => member.data = Data::Unverified,
            "reserved" => member.data = Data::Reserved,
            "going" => member.data = Data::Going,
            "empty" => member.data = Data::Empty,
            "ephemeral" => member.ephemeral = true,
            "hostless" => hosted = false,
            "closing" => seat.state = SeatState::Closing,
            "closed" => seat.state = SeatState::Closed,
            "stale" => seat.volume = Volume::Stale,
            "wiping" => seat.volume = Volume::Wiping,
            "invited" => seat.invited = true,
            "marked" => seat.marked = true,
            "young" => seat.young = true,
            "machine" => seat.position = None,
            "node" => (seat.position, seat.node) = (None, Some(NodeState::Ready)),
            "unready-node" => (seat.position, seat.node) = (None, Some(NodeState::NotReady)),
            "dead-node" => (seat.position, seat.node) = (None, Some(NodeState::Dead)),
            "missing-node" => (seat.position, seat.node) = (None, Some(NodeState::Missing)),
            _ => panic!("{word} describes no member"),
        }
    }
    cluster.members.extend(seat.member.map(|_| member));
    cluster.seats.extend(hosted.then_some(seat));
}

pub(crate) fn change(text: &str) -> Change {
    let (verb, numbers) = text.split_once(' ').unwrap();
    let members: Vec<MemberId> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
    match (verb, members.as_slice()) {
        ("stop", &[id]) => Change::Stop(id),
        ("erase", &[id]) => Change::Erase(id),
        ("destroy", &[id]) => Change::Destroy(id),
        ("remove", &[id]) => Change::Remove(id),
        ("retire", &[id]) => Change::Retire(id),
        ("promote", &[id]) => Change::Promote(id),
        ("drop", _) => Change::Drop { members, erases: false },
        ("drop+erase", _) => Change::Drop { members, erases: true },
        _ => panic!("{text} is no change"),
    }
}

/// With what `repair` had to leave.
pub(super) fn goal(cluster: &Cluster, text: &str) -> Result<(Goal, Vec<Refusal>), Refusal> {
    if text == "repair" {
        return Ok(Goal::repair(cluster));
    }
    let (verb, argument) = text.split_once(' ').unwrap();
    let only = |task| Goal { tasks: vec![task] };
    let goal = match verb {
        "scale" | "scale+wipe" => Goal::scale(cluster, argument.parse().unwrap(), verb != "scale")?,
        "vacate" | "vacate+wipe" => Goal::vacate(cluster, cluster.seat(argument).unwrap(), verb != "vacate")?,
        "replace" => Goal::replace(cluster.seat(argument).unwrap()),
        "resize" => Goal::resize(cluster, argument.parse().unwrap()),
        "remove" => only(Task::Remove(argument.parse().unwrap())),
        "prune" => only(Task::Prune(argument.parse().unwrap())),
        "close" => only(Task::Close(argument.to_owned())),
        "retire" => only(Task::Retire(argument.to_owned())),
        "delete-machine" => only(Task::DeleteMachine(argument.to_owned())),
        "mark" => only(Task::MarkMachine(argument.to_owned())),
        _ => panic!("{text} is no goal"),
    };
    Ok((goal, Vec::new()))
}

pub(super) fn policy(text: &str) -> Policy {
    let field = "spec.size".to_owned();
    let (members, size) = match text {
        "us" => return Policy::PLAIN,
        "us-then-owner" => (ManagedBy::Us, Sizing::DirectThenOwner { field }),
        "owner" | "removing-owner" => (ManagedBy::Owner, Sizing::Owner { field, sizes: Sizes::ODD }),
        "any-owner" => (ManagedBy::Owner, Sizing::Owner { field, sizes: Sizes::ANY }),
        "pods" => (ManagedBy::Product { replace: "" }, Sizing::Refused("use the chart.".to_owned())),
        "admin" => (ManagedBy::Admin { rejoin: "" }, Sizing::Refused("use the installer.".to_owned())),
        "unreadable" => (ManagedBy::Unknown, Sizing::Unknown("forbidden".to_owned())),
        _ => panic!("{text} is no policy"),
    };
    Policy { members, size, removes_members: text == "removing-owner", ..Policy::PLAIN }
}

/// With what `repair` had to leave.
pub(super) fn command(
    cluster: &Cluster,
    policy: &Policy,
    text: &str,
) -> Result<(Goal, Vec<Refusal>), Refusal> {
    let (verb, argument) = text.split_once(' ').unwrap_or((text, ""));
    let lifecycle = |seat: &Seat| match seat {
        Seat { position: Some(_), .. } => Lifecycle::Ordinal,
        Seat { node: Some(_), .. } => Lifecycle::Manual,
        _ => Lifecycle::Machine { removes_member: policy.removes_members },
    };
    let selected = || Selection {
        member: cluster.member(argument.parse().unwrap()),
        seat: cluster.seat(argument).map(|seat| (seat, lifecycle(seat))),
    };
    let goal = match verb {
        "repair" => return Ok(policy.repair(cluster, |id| argument.parse() != Ok(id))),
        "may-scale" => policy.may_scale().map(|()| Goal::default()),
        "scale" => policy.scale(cluster, argument.parse().unwrap(), false),
        "remove" => policy.remove(cluster, selected(), false),
        "replace" => policy.replace(cluster, selected()),
        _ => panic!("{text} is no command"),
    };
    Ok((goal?, Vec::new()))
}

pub(super) fn parse_step(text: &str) -> Step {
    let (verb, seat) = text.split_once(' ').map(|(verb, seat)| (verb, seat.to_owned())).unwrap();
    let who = Who { id: seat.parse().unwrap(), name: seat.clone() };
    let steps = [Step::MoveLeader, Step::Remove, Step::Promote].map(|step| step(who.clone()));
    let on_seats = [
        Step::AddLearner,
        Step::Invite,
        Step::Reopen,
        Step::Close,
        Step::Wipe,
        Step::Retire,
        Step::DeleteMachine,
        Step::DeleteNode,
        Step::MarkMachine,
    ];
    steps.into_iter().chain(on_seats.map(|step| step(seat.clone()))).find(|it| step(it) == text).expect(verb)
}

pub(super) fn show_change(shown: &Change) -> String {
    let members: Vec<_> = shown.members().iter().map(ToString::to_string).collect();
    let verbs = ["drop", "drop+erase", "stop", "erase", "destroy", "remove", "retire", "promote"];
    verbs
        .into_iter()
        .map(|verb| format!("{verb} {}", members.join(" ")))
        .find(|text| change(text) == *shown)
        .unwrap()
}

pub(crate) fn step(step: &Step) -> String {
    match step {
        Step::MoveLeader(who) => format!("lead {}", who.name),
        Step::Remove(who) => format!("remove {}", who.name),
        Step::AddLearner(seat) => format!("add {seat}"),
        Step::Invite(seat) => format!("invite {seat}"),
        Step::Promote(who) => format!("promote {}", who.name),
        Step::Reopen(seat) => format!("reopen {seat}"),
        Step::Close(seat) => format!("close {seat}"),
        Step::Wipe(seat) => format!("wipe {seat}"),
        Step::RestoreTemplate => "restore".to_owned(),
        Step::Retire(seat) => format!("retire {seat}"),
        Step::DeleteMachine(seat) => format!("delete-machine {seat}"),
        Step::DeleteNode(seat) => format!("delete-node {seat}"),
        Step::MarkMachine(seat) => format!("mark {seat}"),
        Step::Resize(size) => format!("resize {size}"),
        Step::Wait(Awaited::CatchUp(who)) => format!("[{} catches up]", who.name),
        Step::Wait(Awaited::Health(who)) => format!("[{} is healthy]", who.name),
        Step::Wait(Awaited::Wipe(seat)) => format!("[{seat} is wiped]"),
        Step::Wait(Awaited::Closing(seat)) => format!("[{seat} is closed]"),
        Step::Wait(Awaited::Removal(who)) => format!("[{} is removed]", who.name),
        Step::Wait(Awaited::Voters(size)) => format!("[{size} voters]"),
    }
}
