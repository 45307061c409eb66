//! kubectl's JSONPath templates: text, with queries, quoted text and ranges in braces.

use std::str::FromStr;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde_json::Value;

pub(crate) struct JsonPath(Vec<Part>);

enum Part {
    Text(String),
    Query(JpQuery),
    Range(JpQuery, JsonPath),
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        // Each range that is open, with the parts before it.
        let (mut parts, mut ranges) = (Vec::new(), Vec::new());
        while let Some((text, inside)) = rest.split_once('{') {
            parts.push(Part::Text(text.to_owned()));
            let (action, after) = closed(inside).ok_or("a { is not closed")?;
            rest = after;
            match action.trim() {
                "end" => {
                    let (query, before) = ranges.pop().ok_or("an {end} has no {range}")?;
                    let body = std::mem::replace(&mut parts, before);
                    parts.push(Part::Range(query, Self(body)));
                }
                quoted if quoted.starts_with(['"', '\'']) => {
                    let text = serde_json::from_str(&format!(
                        "\"{}\"",
                        quoted.get(1..quoted.len() - 1).unwrap_or_default()
                    ));
                    parts.push(Part::Text(text.map_err(|_| format!("{quoted} is no quoted text"))?));
                }
                action => match action.strip_prefix("range ") {
                    Some(path) => ranges.push((query(path.trim())?, std::mem::take(&mut parts))),
                    None => parts.push(Part::Query(query(action)?)),
                },
            }
        }
        parts.push(Part::Text(rest.to_owned()));
        if ranges.is_empty() { Ok(Self(parts)) } else { Err("a {range} has no {end}".to_owned()) }
    }
}

/// Splits at the first } outside quotes.
fn closed(text: &str) -> Option<(&str, &str)> {
    let mut quote = None;
    let is_end = |c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c == '}'
    };
    text.split_once(is_end)
}

fn query(path: &str) -> Result<JpQuery, String> {
    let bare = path.trim_start_matches(['$', '@']).trim_end_matches('.');
    let dot = if bare.is_empty() || bare.starts_with(['.', '[']) { "" } else { "." };
    parse_json_path(&format!("${dot}{bare}")).map_err(|_| format!("{path} is no JSONPath"))
}

fn find<'a>(query: &JpQuery, value: &'a Value) -> Vec<&'a Value> {
    js_path_process(query, value).unwrap_or_default().into_iter().map(|found| found.val()).collect()
}

fn joined(values: Vec<&Value>, separator: &str) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    values.into_iter().filter(|value| !value.is_null()).map(text).collect::<Vec<_>>().join(separator)
}

impl JsonPath {
    pub(super) fn text(&self, value: &Value) -> String {
        let text = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Query(query) => joined(find(query, value), " "),
            Part::Range(query, body) => find(query, value).into_iter().map(|item| body.text(item)).collect(),
        };
        self.0.iter().map(text).collect()
    }

    pub(super) fn values<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let values = |part: &Part| match part {
            Part::Text(_) => Vec::new(),
            Part::Query(query) => find(query, value),
            Part::Range(query, body) => {
                find(query, value).into_iter().flat_map(|item| body.values(item)).collect()
            }
        };
        self.0.iter().flat_map(values).collect()
    }

    pub(super) fn cell(&self, value: &Value) -> Option<String> {
        Some(joined(self.values(value), ",")).filter(|text| !text.is_empty())
    }
}
