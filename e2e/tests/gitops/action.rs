//! The GitHub Action's step, run as the runner would, in a shallow clone.

use std::fs;

use e2e::*;

use crate::fixture::*;

#[test]
fn the_step_fetches_the_base_and_fails_on_a_harmful_bump() {
    let origin = repository(&flux());
    let base = origin.git("rev-parse HEAD").stdout;
    origin.edit("apps/operator.yaml", INSTALLED, "2.0.0");
    origin.commit();
    let runner = Scratch::new();
    origin.git(&format!(
        "clone --quiet --depth 1 file://{} {}",
        origin.path().display(),
        runner.join("work").display()
    ));
    let action = yaml_documents(&fs::read_to_string(tools::repository().join("action.yml")).unwrap()).remove(0);
    let step = |ignore: &str| {
        let given = json!({"path": "apps", "base": base.trim(), "sarif-file": "out.sarif", "ignore": ignore});
        let step = &action["runs"]["steps"][0];
        let mut command = inside(Cmd::new("bash").arg("-c").arg(text(&step["run"])), &origin);
        for (variable, expression) in step["env"].as_object().unwrap() {
            let input = text(expression).trim_start_matches("${{ inputs.").trim_end_matches(" }}");
            command = command.env(variable, given[input].as_str().unwrap_or(text(&action["inputs"][input]["default"])));
        }
        let path = format!("{}:{}", tools::migrator().parent().unwrap().display(), path_with_helm(4).display());
        let command = command.env("PATH", path).env("GITHUB_ACTION_PATH", tools::repository());
        command.env("GITHUB_STEP_SUMMARY", runner.join("summary")).current_dir(runner.join("work")).run()
    };

    step("").exits(1);

    assert_contains(&fs::read_to_string(runner.join("summary")).unwrap(), "### Blocker: CrdRemoved");
    assert_contains(&fs::read_to_string(runner.join("work/out.sarif")).unwrap(), "\"uri\": \"apps/operator.yaml\"");
    step("DataLoss\nCrdRemoved\n").success();
}
