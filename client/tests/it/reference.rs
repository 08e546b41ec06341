//! Keeps `docs/commands.md` the same as what the command line declares.

use std::{env, fs};

use clap::{Arg, Command, CommandFactory};
use sealpack::cli::Cli;

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --workspace in_the_docs_is_current";

#[test]
fn the_command_reference_in_the_docs_is_current() {
    let (page, path) = (page(), "../docs/commands.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/commands.md is out of date; run `{REGENERATE}`");
}

fn page() -> String {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let global: String = root.get_arguments().filter(|arg| arg.is_global_set()).filter_map(option).collect();
    let commands: String = root.get_subcommands().map(|command| section("sealpack", command)).collect();
    let status = root.get_after_help().unwrap();
    format!(
        "# Commands\n\nMade from the client's `--help` by `{REGENERATE}`.\n\n{status}\n\nEvery command takes:\n\n{global}{commands}"
    )
}

fn section(parent: &str, command: &Command) -> String {
    let name = format!("{parent} {}", command.get_name());
    let own =
        || command.get_arguments().filter(|arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help");
    let mut text = String::new();
    if command.is_hide_set() {
        return text;
    } else if !command.is_subcommand_required_set() {
        let usage: String = own().filter(|arg| arg.is_positional() || arg.is_required_set()).map(usage).collect();
        let options: String = own().filter_map(option).collect();
        let about = command.get_about().unwrap_or_else(|| panic!("`{name}` has no help"));
        text = format!("\n### `{name}{usage}`\n\n{about}.\n{}{options}", if options.is_empty() { "" } else { "\n" });
    }
    text.extend(command.get_subcommands().map(|inner| section(&name, inner)));
    text
}

fn usage(arg: &Arg) -> String {
    format!(" {}{arg}", if arg.is_last_set() { "-- " } else { "" })
}

/// `None` for a positional argument of which there is nothing to say.
fn option(arg: &Arg) -> Option<String> {
    let list =
        |label: &str, values: Vec<&str>| (!values.is_empty()).then(|| format!("[{label}: {}]", values.join(", ")));
    let (choices, defaults) = (arg.get_possible_values(), arg.get_default_values());
    let mut about = Vec::from_iter(arg.get_help().map(ToString::to_string));
    if arg.get_action().takes_values() {
        about.extend(list("one of", choices.iter().map(|choice| choice.get_name()).collect()));
        about.extend(list("default", defaults.iter().filter_map(|value| value.to_str()).collect()));
    }
    let short = arg.get_long().and(arg.get_short()).map(|short| format!("-{short}, ")).unwrap_or_default();
    // Outside code spans, Markdown would take `<name>` for a tag.
    let escape = |(at, part): (usize, &str)| if at % 2 == 0 { part.replace('<', r"\<") } else { part.to_owned() };
    let about = about.join(" ").split('`').enumerate().map(escape).collect::<Vec<_>>().join("`");
    let line = format!("- `{short}{arg}` {about}");
    (!arg.is_positional() || !about.is_empty()).then(|| format!("{}\n", line.trim_end()))
}
