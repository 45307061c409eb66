//! Test cases as tables: `GIVEN | QUESTION | ANSWER` on each line.

pub(crate) struct Row<'a> {
    pub line: usize,
    pub given: &'a str,
    pub question: &'a str,
    expected: &'a str,
}

pub(crate) fn rows(table: &str) -> Vec<Row<'_>> {
    let cases = table.lines().zip(1..).filter(|(text, _)| !text.is_empty() && !text.starts_with('#'));
    let rows = cases.map(|(text, line)| match text.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        [given, question, expected] => Row { line, given, question, expected },
        _ => panic!("line {line} does not have three columns"),
    });
    rows.collect()
}

#[track_caller]
pub(crate) fn check(table: &str, answer: impl Fn(&Row) -> String) {
    let rows = rows(table);
    let wrong: Vec<_> = (rows.iter().map(|row| (row, answer(row))))
        .filter(|(row, answer)| answer != row.expected)
        .map(|(row, answer)| {
            format!("line {}: {}\n  expected {}\n  but got  {answer}", row.line, row.given, row.expected)
        })
        .collect();
    assert!(!rows.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}
