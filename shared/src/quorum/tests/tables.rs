//! Runs `verdicts.txt` and `plans.txt`.

use super::notation;
use crate::quorum::{Cluster, Goal, Step, Task, judge, plan};

const VERDICTS: &str = include_str!("verdicts.txt");
const PLANS: &str = include_str!("plans.txt");

struct Row {
    line: usize,
    cluster: Cluster,
    question: &'static str,
    expected: &'static str,
}

fn rows(table: &'static str) -> Vec<Row> {
    let cases = table.lines().zip(1..).filter(|(text, _)| !text.is_empty() && !text.starts_with('#'));
    let row = |(text, line): (&'static str, usize)| match text.split('|').map(str::trim).collect::<Vec<_>>()[..]
    {
        [cluster, question, expected] => {
            Row { line, cluster: notation::cluster(cluster), question, expected }
        }
        _ => panic!("line {line} does not have three columns"),
    };
    cases.map(row).collect()
}

#[track_caller]
fn check(table: &'static str, answer: impl Fn(&Row) -> String) {
    let rows = rows(table);
    let answers = rows.iter().map(|row| (row, answer(row)));
    let wrong: Vec<_> = answers
        .filter(|(row, answer)| answer != row.expected)
        .map(|(row, answer)| format!("line {}\n  expected {}\n  but got  {answer}", row.line, row.expected))
        .collect();
    assert!(!rows.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn verdicts() {
    check(VERDICTS, |row| match judge(&row.cluster, &notation::change(row.question)) {
        Ok(None) => "ok".to_owned(),
        Ok(Some(caution)) => format!("warn: {caution}"),
        Err(refusal) => format!("deny: {refusal}"),
    });
}

#[test]
fn plans() {
    check(PLANS, |row| {
        let planned = notation::goal(&row.cluster, row.question)
            .and_then(|(goal, left)| Ok((plan(&row.cluster, &goal)?, left)));
        match planned {
            Ok((steps, left)) => {
                let steps = steps.iter().map(notation::step);
                let parts: Vec<_> = steps.chain(left.iter().map(|why| format!("left: {why}"))).collect();
                if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
            }
            Err(refusal) => format!("deny: {refusal}"),
        }
    });
}

fn writes(steps: Vec<Step>) -> Vec<Step> {
    steps.into_iter().filter(|step| !matches!(step, Step::Wait(_))).collect()
}

#[test]
fn every_plan_resumes_after_every_step() {
    for Row { line, mut cluster, question, .. } in rows(PLANS) {
        let Ok((goal, _)) = notation::goal(&cluster, question) else { continue };
        let Ok(steps) = plan(&cluster, &goal) else { continue };
        for (done, step) in (1..).zip(&steps) {
            cluster.apply(step);
            let rest = Ok(steps[done..].to_vec());
            assert_eq!(plan(&cluster, &goal), rest, "line {line}, with the recorded goal, after {step:?}");
            // `scale` names an end state, so it needs the record only to know whose return to wait for.
            if question.starts_with("scale") {
                let (afresh, _) = notation::goal(&cluster, question).unwrap();
                let afresh = plan(&cluster, &afresh).map(writes);
                assert_eq!(afresh, rest.map(writes), "line {line}, with a new goal, after {step:?}");
            }
        }
    }
}

#[test]
fn an_absurd_size_in_a_recorded_goal_does_not_hang_the_planner() {
    let cluster = notation::cluster("up up up");
    let goal = Goal { tasks: vec![Task::follow(&cluster, usize::MAX)] };
    assert_eq!(notation::step(&plan(&cluster, &goal).unwrap()[0]), format!("[{} voters]", usize::MAX));
}
