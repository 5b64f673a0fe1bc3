//! Fits the help of shared arguments to each command.
//!
//! A global flag that a command has no use for is hidden, and still accepted. An alias that puts `--context` before every
//! command therefore keeps working.

use clap::{Arg, Command};

pub fn tailor(root: Command) -> Command {
    let globals: Vec<Arg> = root.get_arguments().filter(|arg| arg.is_global_set()).cloned().collect();
    root.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        // clap hands a global flag down only to a command that has none of that name.
        let globals = globals.iter().cloned().enumerate().map(|(index, flag)| flag.display_order(index));
        command.args(globals).mut_args(|arg| fit(&name, arg))
    })
}

fn fit(command: &str, arg: Arg) -> Arg {
    let takes_fleet = matches!(command, "status" | "migrate" | "check" | "prepare");
    let formats = |arg: Arg, help: &'static str| arg.help(help).hide_possible_values(true).hide_default_value(true);
    match (command, arg.get_id().as_str()) {
        ("completions" | "controller", "output") => arg.hide(true),
        ("crd", "output") => formats(arg, "json, for JSON in place of YAML"),
        ("status", "output") => formats(arg, "table, json, or wide for more columns [default: table]"),
        ("check", "output") => {
            formats(arg, "table, json, markdown for a pull request, or sarif for code scanning [default: table]")
        }
        (_, "output") => formats(arg, "table or json [default: table]"),
        ("crd" | "completions", _) if arg.is_global_set() => arg.hide(true),
        (_, "contexts") if takes_fleet => arg.help("The kubeconfig's context to use; repeat it for several clusters"),
        (_, "contexts") => arg.help("The kubeconfig's context to use"),
        (_, "all_contexts") => arg.help("Use every context of the kubeconfig").hide(!takes_fleet),
        ("check" | "prepare", "words") => arg.help(
            "With --retire or --deprecated: a CRD's name, a glob over names ('*.fluxcd.io'), or a kind or short name",
        ),
        // A rescue lists the lost version as stored, so its pass is always a full one.
        ("rescue", "force") => arg.hide(true),
        ("migrate", "yes") => arg.help("Do not ask on a terminal before losing data"),
        _ => arg,
    }
}
