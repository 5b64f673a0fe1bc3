//! Each command's help lists what that command can use.

use e2e::*;

const CONNECTION: [&str; 4] = ["--kubeconfig", "--context", "--request-timeout", "--retry-for"];

fn help(command: &str) -> Output {
    Cmd::migrator(&format!("{command} --help")).run().success()
}

#[test]
fn a_global_flag_is_listed_only_where_it_is_used() {
    for (commands, connects, takes_fleet, has_output) in [
        ("status migrate check prepare", true, true, true),
        ("convert rescue restore", true, false, true),
        ("controller", true, false, false),
        ("crd", false, false, true),
        ("completions", false, false, false),
    ] {
        for command in commands.split(' ') {
            let help = help(command);
            let lists = |flag: &str| help.stdout.lines().any(|line| line.trim_start().starts_with(flag));
            let listed = (CONNECTION.map(lists), lists("--all-contexts"), lists("-o, --output"));
            assert_eq!(listed, ([connects; 4], takes_fleet, has_output), "{help}");
            assert_eq!((help.mentions("sarif"), help.mentions("wide")), (command == "check", command == "status"));
        }
    }
}

#[test]
fn a_built_in_target_is_offered_only_where_it_works() {
    help("migrate").says("a built-in");
    help("check").never_says("built-in");
    help("prepare").never_says("built-in");
}

#[test]
fn a_global_flag_is_taken_on_either_side_of_any_command() {
    for words in ["--context a -o json crd", "crd --context a -o json"] {
        assert_eq!(Cmd::migrator(words).run().success().json()["kind"], "CustomResourceDefinition");
    }
    for words in ["--kubeconfig absent.yaml status", "status --kubeconfig absent.yaml"] {
        Cmd::migrator(words).run().exits(2).says("absent.yaml");
    }
}
