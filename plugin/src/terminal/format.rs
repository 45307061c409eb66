//! kubectl's output formats. A template is checked as it is typed, so that a slip in it comes before any change.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use serde_json::Value;

use super::jsonpath::JsonPath;
use super::table::{Cell, Table};

const PLAIN: [&str; 4] = ["json", "yaml", "wide", "name"];

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Json,
    Yaml,
    Wide,
    Template(&'static Template),
}

/// Each is applied to what `-o json` would print.
pub(crate) enum Template {
    Name,
    JsonPath(JsonPath),
    JsonPathAsJson(JsonPath),
    Go(Box<gotmpl::Template>),
    Columns(Vec<(String, JsonPath)>),
}

#[derive(Clone)]
pub(crate) struct FormatParser;

impl TypedValueParser for FormatParser {
    type Value = Format;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Format, clap::Error> {
        StringValueParser::new().try_map(|text| parse(&text)).parse_ref(command, argument, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(PLAIN.into_iter().map(PossibleValue::new)))
    }
}

fn parse(text: &str) -> Result<Format, String> {
    let file =
        |path: &str| std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"));
    let template = match text.split_once('=').unwrap_or((text, "")) {
        ("json", "") => return Ok(Format::Json),
        ("yaml", "") => return Ok(Format::Yaml),
        ("wide", "") => return Ok(Format::Wide),
        ("name", "") => Template::Name,
        (_, "") => {
            return Err(format!(
                "expected {}, jsonpath=TEMPLATE, go-template=TEMPLATE or custom-columns=SPEC",
                PLAIN.join(", ")
            ));
        }
        ("jsonpath", template) => Template::JsonPath(template.parse()?),
        ("jsonpath-file", path) => Template::JsonPath(file(path)?.parse()?),
        ("jsonpath-as-json", template) => Template::JsonPathAsJson(template.parse()?),
        ("go-template" | "template", template) => go(template)?,
        ("go-template-file" | "templatefile", path) => go(&file(path)?)?,
        ("custom-columns", spec) => columns(spec.split(',').map(|column| column.split_once(':')))?,
        ("custom-columns-file", path) => {
            let text = file(path)?;
            let (headings, paths) = text.split_once('\n').unwrap_or((&text, ""));
            let mut paths = paths.split_whitespace();
            columns(headings.split_whitespace().map(|heading| Some((heading, paths.next()?))))?
        }
        _ => return parse(""),
    };
    // It lasts as long as the command line does.
    Ok(Format::Template(Box::leak(Box::new(template))))
}

fn go(template: &str) -> Result<Template, String> {
    gotmpl::Template::new("output")
        .parse(template)
        .map(|it| Template::Go(it.into()))
        .map_err(|error| error.to_string())
}

fn columns<'a>(columns: impl Iterator<Item = Option<(&'a str, &'a str)>>) -> Result<Template, String> {
    let column = |pair: Option<(&str, &str)>| {
        let (heading, path) = pair.ok_or("each column needs a heading and a path, as in NAME:.target")?;
        Ok((
            heading.to_owned(),
            format!("{{.{}}}", path.trim_matches(['{', '}']).trim_start_matches('.')).parse()?,
        ))
    };
    columns.map(column).collect::<Result<_, String>>().map(Template::Columns)
}

impl Template {
    pub(super) fn render(&self, value: &Value) -> Result<String, String> {
        let items =
            value.get("items").and_then(Value::as_array).map_or(std::slice::from_ref(value), Vec::as_slice);
        match self {
            Self::Name => Ok(items.iter().filter_map(name).map(|name| name + "\n").collect()),
            Self::JsonPath(path) => Ok(path.text(value)),
            Self::JsonPathAsJson(path) => {
                Ok(format!("{:#}\n", Value::from_iter(path.values(value).into_iter().cloned())))
            }
            Self::Go(template) => gotmpl::to_value(value)
                .and_then(|value| template.execute_to_string(&value))
                .map_err(|error| error.to_string()),
            Self::Columns(columns) => {
                let mut table = Table::new(columns.iter().map(|(heading, _)| heading.as_str()));
                for item in items {
                    let cells = columns.iter().map(|(_, path)| path.cell(item));
                    table.push(cells.map(|text| Cell::new(text.as_deref().unwrap_or("<none>"))).collect());
                }
                Ok(table.to_string())
            }
        }
    }
}

/// As a later command would take it.
fn name(item: &Value) -> Option<String> {
    let text = |pointer| item.pointer(pointer)?.as_str();
    match text("/kind").zip(text("/metadata/name")) {
        Some((kind, name)) => Some(format!("{}/{name}", kind.to_lowercase())),
        None => ["/target", "/file", "/name"].into_iter().find_map(text).map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(format: &str) -> String {
        let listing = json!({"items": [
            {"target": "sts/a", "voters": 3, "quorum": true, "urls": ["x", "y"]},
            {"target": "cluster/b", "voters": 1, "quorum": false, "urls": []},
        ]});
        match parse(format) {
            Ok(Format::Template(template)) => {
                anstream::adapter::strip_str(&template.render(&listing).unwrap()).to_string()
            }
            Ok(_) => "plain".to_owned(),
            Err(why) => why,
        }
    }

    #[test]
    fn each_format_prints_what_kubectl_would() {
        for (format, expected) in [
            ("name", "sts/a\ncluster/b\n"),
            ("jsonpath={.items[*].target}", "sts/a cluster/b"),
            ("jsonpath=n={.items[-1:].voters} {.items[0].urls}{.missing}", r#"n=1 ["x","y"]"#),
            ("jsonpath={.items[?(@.quorum==false)].target}", "cluster/b"),
            (r#"jsonpath={.items[?(@.target=="sts/a")].voters}"#, "3"),
            (
                r#"jsonpath={range .items[*]}{.target}{"\t"}{range .urls[*]}{@},{end}{'\n'}{end}"#,
                "sts/a\tx,y,\ncluster/b\t\n",
            ),
            ("jsonpath={..voters}", "3 1"),
            ("jsonpath-as-json={.items[0].voters}", "[\n  3\n]\n"),
            ("go-template={{range .items}}{{if .quorum}}{{.target}}={{.voters}}{{end}}{{end}}", "sts/a=3"),
            (
                "custom-columns=ETCD:.target,URLS:urls[*]",
                "ETCD        URLS\nsts/a       x,y\ncluster/b   <none>\n",
            ),
        ] {
            assert_eq!(shown(format), expected, "{format}");
        }
    }

    #[test]
    fn a_slip_is_named() {
        for (format, complaint) in [
            ("xml", "expected json"),
            ("jsonpath", "expected json"),
            ("jsonpath={.items", "is not closed"),
            ("jsonpath={range .items[*]}", "has no {end}"),
            ("jsonpath={end}", "has no {range}"),
            ("jsonpath={.items[}", "is no JSONPath"),
            ("custom-columns=.target", "needs a heading"),
            ("go-template-file=/nowhere", "cannot read /nowhere"),
        ] {
            assert!(shown(format).contains(complaint), "{format}: {}", shown(format));
        }
    }
}
