//! Whether a chart's CRDs depend on `lookup`, which finds nothing unless Helm renders against the cluster.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::files::ChartFiles;
use crate::model::validate::pattern::built_in;

static ACTION: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?s)\{\{-?\s*(.*?)\s*-?\}\}"));
static LOOKUP: LazyLock<Regex> = LazyLock::new(|| built_in(r"(^|[\s(|])lookup\s"));
static CALL: LazyLock<Regex> = LazyLock::new(|| built_in(r#"\b(?:include|template)\s+"([^"]+)""#));
static CRD: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"kind"?:\s*["']?CustomResourceDefinition|\.Files\.\w+\s+"[^"]*crd"#));

/// A template file, or a named template in one.
#[derive(Default)]
struct Template<'a> {
    name: &'a str,
    is_file: bool,
    looks_up: bool,
    has_crd: bool,
    calls: BTreeSet<&'a str>,
}

/// The first template file that both renders a CRD and calls `lookup`, by itself or through named templates.
pub fn crd_template_with_lookup(chart: &ChartFiles) -> Option<&str> {
    if !chart.templates().any(|(_, text)| text.contains("lookup")) {
        return None;
    }
    let all: Vec<_> = chart.templates().flat_map(|(name, text)| split(name, text)).collect();
    let (looking_up, with_crd) = (reaching(&all, |it| it.looks_up), reaching(&all, |it| it.has_crd));
    let mut files = all.iter().filter(|template| template.is_file).map(|template| template.name);
    files.find(|name| looking_up.contains(name) && with_crd.contains(name))
}

fn split<'a>(file: &'a str, text: &'a str) -> Vec<Template<'a>> {
    let mut all = vec![Template { name: file, is_file: true, ..Template::default() }];
    // The template that each open block belongs to.
    let (mut open, mut end) = (Vec::new(), 0);
    for found in ACTION.captures_iter(text) {
        let ((_, [action]), whole) = (found.extract(), found.get_match());
        let current = open.last().copied().unwrap_or(0);
        let template = &mut all[current];
        template.has_crd |= CRD.is_match(&text[std::mem::replace(&mut end, whole.end())..whole.end()]);
        if action.starts_with("/*") {
            continue;
        }
        template.looks_up |= LOOKUP.is_match(action);
        template.calls.extend(CALL.captures_iter(action).map(|call| call.extract::<1>().1[0]));
        match action.split(|letter: char| !letter.is_alphabetic()).next() {
            Some("define") => {
                open.push(all.len());
                all.push(Template { name: action.split('"').nth(1).unwrap_or_default(), ..Template::default() });
            }
            Some("if" | "range" | "with" | "block") => open.push(current),
            Some("end") => drop(open.pop()),
            _ => {}
        }
    }
    all[0].has_crd |= CRD.is_match(&text[end..]);
    all
}

/// The names of the templates that have a property, or call one that has it.
fn reaching<'a>(all: &[Template<'a>], has: fn(&Template) -> bool) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    loop {
        let reaches = |template: &&Template| has(template) || !template.calls.is_disjoint(&names);
        let more: BTreeSet<_> = all.iter().filter(reaches).map(|template| template.name).collect();
        if more == names {
            return names;
        }
        names = more;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lookup_that_reaches_a_crd_counts() {
        let helpers = r#"{{- define "found" -}}{{ if true }}{{ end }}{{ lookup "v1" "Secret" "a" "b" }}{{- end }}
            {{ define "outer" }}{{ include "found" . }}{{ end }}{{ define "labels" }}a: b{{ end }}
            {{ define "crd" }}kind: CustomResourceDefinition{{ end }}"#;
        let cases = [
            (r#"{{ if not (lookup "a" "b" "" "c") }}kind: CustomResourceDefinition{{ end }}"#, true),
            (r#"{{ if include "outer" . }}{{ template "crd" . }}{{ end }}"#, true),
            (r#"{{ if include "found" . }}{{ .Files.Get "files/crds.yaml" }}{{ end }}"#, true),
            (r#"kind: CustomResourceDefinition {{ include "labels" . }} description: a lookup table"#, false),
            (r#"kind: CustomResourceDefinition {{/* no lookup here */}} {{ .Values.lookup }}"#, false),
            (r#"kind: Secret {{ lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "a" }}"#, false),
        ];
        for (template, expected) in cases {
            let files = [("templates/_helpers.tpl", helpers), ("templates/a.yaml", template)];
            let chart = ChartFiles(files.map(|(name, text)| (name.to_owned(), text.into())).into());
            assert_eq!(crd_template_with_lookup(&chart), expected.then_some("templates/a.yaml"), "{template}");
        }
    }
}
