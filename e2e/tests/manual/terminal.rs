//! A reader's terminal: a folder of its own, with the example's files in it.

use e2e::*;

use crate::page::{Page, wrapped};

/// The pages show one server's wording, whatever version the other tests run on.
const KUBERNETES: &str = "1.34.3";

/// A reader takes a while to type the next command. The API server needs that moment after a CRD has changed, and the
/// controller needs it to report a trim.
const PROGRAMS: &str = r#"
    exec 2>&1
    kubectl() {
        [[ $2 != storagemigrations ]] || "$KUBECTL" wait "$2" --all --for=condition=Ready > /dev/null
        "$KUBECTL" "$@" || return
        [[ $1 != apply ]] || sleep 1
    }
    helm() { "$HELM" "$@"; }
    storage-migrator() {
        case $1 in migrate | prepare) set -- "$@" --settle 0s ;; esac
        "$MIGRATOR" "$@"
    }
    export -f kubectl"#;

pub fn start_plane() -> Plane {
    Plane::options().version(KUBERNETES).start()
}

pub struct Terminal {
    pub folder: Scratch,
    /// `None` for a reader who has no cluster.
    pub kubeconfig: Option<Kubeconfig>,
}

impl Terminal {
    pub fn new(plane: Option<&Plane>) -> Self {
        Self { folder: example_files(), kubeconfig: plane.map(|plane| plane.kubeconfig().clone()) }
    }

    /// Both streams count as stdout. Only the settle time is cut short.
    pub fn run(&self, script: &str) -> Output {
        let bash = self.kubeconfig.as_ref().map_or_else(|| Cmd::new("bash"), |config| config.command("bash", ""));
        bash.arg("-c")
            .arg(format!("{PROGRAMS}\n{script}"))
            .current_dir(self.folder.path())
            .env("KUBECTL", tools::kubernetes("kubectl", Some(KUBERNETES)))
            .env("HELM", tools::helm(4))
            .env("MIGRATOR", tools::migrator())
            .run()
    }

    /// For what a page takes as given.
    #[track_caller]
    pub fn set_up(&self, script: &str) {
        self.run(&format!("set -e\n{script}")).success();
    }

    /// Types the commands of a `console` block, and returns the block with their real output.
    pub fn replay(&self, block: &str) -> String {
        let (mut session, mut code, mut has_printed) = (String::new(), 0, false);
        let mut lines = block.lines();
        while let Some(line) = lines.next() {
            let Some(mut command) = line.strip_prefix("$ ").map(str::to_owned) else { continue };
            while command.ends_with('\\') {
                command += &format!("\n{}", lines.next().expect("the rest of a command"));
            }
            if has_printed && command != "echo $?" {
                session.push('\n');
            }
            let output = self.run(&format!("(exit {code})\n{command}"));
            (code, has_printed) = (output.code.expect("an exit code"), !output.stdout.is_empty());
            session += &format!("$ {command}\n{}", wrapped(&with_fixed_age(&without_progress(&output.stdout))));
        }
        session
    }

    #[track_caller]
    pub fn follow(&self, name: &str) {
        let page = Page::read(name);
        page.assert_is(&page.with_blocks("console", |_, block| self.replay(block)));
    }
}

/// How many lines of progress there are depends on the machine's speed.
fn without_progress(output: &str) -> String {
    output.split_inclusive('\n').filter(|line| !line.starts_with("widgets.example.com: ")).collect()
}

/// So does the column AGE of kubectl's table.
fn with_fixed_age(output: &str) -> String {
    let Some(column) = output.lines().next().and_then(|header| header.find(" AGE ")) else { return output.to_owned() };
    let (header, rows) = output.split_once('\n').expect("a header line");
    let rows = rows.lines().map(|row| format!("{} 6s  {}\n", &row[..column], &row[column + " AGE ".len()..]));
    format!("{header}\n{}", String::from_iter(rows))
}
