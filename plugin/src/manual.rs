//! Keeps docs/commands.md the same as `--help`, and docs/findings.md complete.

use std::fmt::Write;
use std::path::Path;

use clap::{Command, CommandFactory};

use crate::cli::Cli;

/// Flags under these headings are the same for every command that has them, so the page lists them once.
const SHARED_HEADINGS: [&str; 2] = ["kubectl's flags", "Without Kubernetes"];

fn page() -> String {
    let mut root = Cli::command();
    root.build();
    let mut page =
        "# Commands\n\n<!-- Made from --help. To update: UPDATE_DOCS=1 make unit FILTER=manual -->\n\n"
            .to_owned();
    writeln!(page, "```text\n{}\n```", root.get_after_help().unwrap()).unwrap();

    let listed = |command: &&Command| !command.is_hide_set() && command.get_name() != "help";
    let leaves = root.get_subcommands().filter(listed).flat_map(|command| {
        let inner: Vec<_> = command.get_subcommands().filter(listed).collect();
        if inner.is_empty() { vec![command] } else { inner }
    });
    let commands: Vec<_> = leaves.collect();
    for command in &commands {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let about =
            about.split("\n\n").map(|part| format!("{}.", part.trim_end_matches('.'))).collect::<Vec<_>>();
        writeln!(
            page,
            "\n## {}\n\n{}\n",
            command.get_bin_name().unwrap().trim_start_matches("kubectl etcd "),
            about.join(" ")
        )
        .unwrap();
        writeln!(
            page,
            "```text\n{}\n\n{}\n```",
            Command::clone(command).render_usage(),
            command.get_after_help().unwrap()
        )
        .unwrap();
        page.push_str(&flags(command, None));
    }
    for heading in SHARED_HEADINGS {
        let table =
            commands.iter().map(|command| flags(command, Some(heading))).max_by_key(String::len).unwrap();
        write!(page, "\n## {heading}\n{table}").unwrap();
    }
    page
}

fn flags(command: &Command, heading: Option<&str>) -> String {
    let shared_heading =
        |arg: &clap::Arg| SHARED_HEADINGS.into_iter().find(|it| arg.get_help_heading() == Some(it));
    let listed = command
        .get_arguments()
        .filter(|arg| shared_heading(arg) == heading && !arg.is_hide_set() && arg.get_id() != "help");
    let rows = listed.map(|arg| {
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let shows_default = arg.get_action().takes_values() && !arg.is_hide_default_value_set();
        let default = arg
            .get_default_values()
            .first()
            .filter(|_| shows_default)
            .map(|it| format!(" [default: {}]", it.display()));
        let variable = arg.get_env().map(|name| format!(" [env: {}]", name.display()));
        format!(
            "| `{short}{arg}` | {}{}{} |\n",
            arg.get_help().unwrap(),
            default.unwrap_or_default(),
            variable.unwrap_or_default()
        )
    });
    format!("\n| Argument | Meaning |\n|---|---|\n{}", rows.collect::<String>())
}

#[test]
fn the_manual_matches_the_help() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(written == page(), "docs/commands.md is out of date; run: UPDATE_DOCS=1 make unit FILTER=manual");
}

/// serde lists a type's variants only when it is read, which these never are. So this goes by their source.
#[test]
fn the_manual_has_every_code_and_cause() {
    let page = include_str!("../../docs/findings.md").replace('-', "");
    for (source, name) in [
        (include_str!("diagnosis/findings/finding.rs"), "Code"),
        (include_str!("diagnosis/cause.rs"), "Cause"),
    ] {
        let (_, rest) = source.split_once(&format!("enum {name} {{")).unwrap();
        for variant in rest.split('}').next().unwrap().split(',').map(str::trim).filter(|it| !it.is_empty()) {
            assert!(
                page.contains(&format!("`{}`", variant.to_lowercase())),
                "docs/findings.md lacks {variant}"
            );
        }
    }
}
