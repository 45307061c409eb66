//! Runs the tables beside it.

use super::notation;
use crate::quorum::{Cluster, Goal, Refusal, Step, Task, judge};
use crate::table::{Row, check, rows};

const VERDICTS: &str = include_str!("verdicts.txt");
const PLANS: &str = include_str!("plans.txt");

#[test]
fn verdicts() {
    check(VERDICTS, |row| match judge(&notation::cluster(row.given), &notation::change(row.question)) {
        Ok(None) => "ok".to_owned(),
        Ok(Some(caution)) => format!("warn: {caution}"),
        Err(refusal) => format!("deny: {refusal}"),
    });
}

#[test]
fn plans() {
    check(PLANS, |row| {
        let cluster = notation::cluster(row.given);
        steps(&cluster, notation::goal(&cluster, row.question))
    });
}

fn steps(cluster: &Cluster, goal: Result<(Goal, Vec<Refusal>), Refusal>) -> String {
    match goal.and_then(|(goal, left)| Ok((goal.plan(cluster)?, left))) {
        Ok((steps, left)) => {
            let parts: Vec<_> = steps
                .iter()
                .map(notation::step)
                .chain(left.iter().map(|why| format!("left: {why}")))
                .collect();
            if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
        }
        Err(refusal) => format!("deny: {refusal}"),
    }
}

#[test]
fn commands() {
    check(include_str!("commands.txt"), |row| {
        let (given, policy) = row.given.split_once(" by ").unwrap();
        let cluster = notation::cluster(given);
        steps(&cluster, notation::command(&cluster, &notation::policy(policy), row.question))
    });
}

#[test]
fn what_each_step_is_judged_as() {
    check(include_str!("steps.txt"), |row| {
        let cluster = notation::cluster(row.given);
        notation::parse_step(row.question)
            .change(&cluster)
            .map_or_else(|| "nothing".to_owned(), |it| notation::show_change(&it))
    });
}

fn writes(steps: Vec<Step>) -> Vec<Step> {
    steps.into_iter().filter(|step| !matches!(step, Step::Wait(_))).collect()
}

#[test]
fn every_plan_resumes_after_every_step() {
    for Row { line, given, question, .. } in rows(PLANS) {
        let mut cluster = notation::cluster(given);
        let Ok((goal, _)) = notation::goal(&cluster, question) else { continue };
        let Ok(steps) = goal.plan(&cluster) else { continue };
        for (done, step) in (1..).zip(&steps) {
            cluster.apply(step);
            let rest = Ok(steps[done..].to_vec());
            assert_eq!(goal.plan(&cluster), rest, "line {line}, with the recorded goal, after {step:?}");
            // `scale` names an end state, so it needs the record only to know whose return to wait for.
            if question.starts_with("scale") {
                let (afresh, _) = notation::goal(&cluster, question).unwrap();
                let afresh = afresh.plan(&cluster).map(writes);
                assert_eq!(afresh, rest.map(writes), "line {line}, with a new goal, after {step:?}");
            }
        }
    }
}

#[test]
fn an_absurd_size_in_a_recorded_goal_does_not_hang_the_planner() {
    let cluster = notation::cluster("up up up");
    let goal = Goal { tasks: vec![Task::follow(&cluster, usize::MAX)] };
    assert_eq!(notation::step(&goal.plan(&cluster).unwrap()[0]), format!("[{} voters]", usize::MAX));
}

#[test]
fn a_recorded_goal_is_void_once_the_etcd_has_grown_under_it() {
    let goal = Goal::scale(&notation::cluster("up up up up"), 3, false).unwrap();
    let applies = |now| goal.still_applies(&notation::cluster(now));
    assert!(applies("up up up up") && applies("up up up none") && applies("up up up _"));
    assert!(!applies("up up up up up"), "it would remove member 4");
    assert!(!applies("up up up none none"), "it would close seat 4");
}
