//! Finds what names an old version, but is no object that could be converted.

use std::collections::{HashMap, HashSet};

use regex::Regex;
use serde_saphyr::granit_parser::Event;

use super::crds::{KnownCrds, Selection};
use super::outcome::{Located, Problem, Remark};
use crate::model::Crd;
use crate::release;

/// The keys under which kustomize, and Flux and Argo CD after it, select objects by group, version and kind.
const SELECTORS: [&str; 5] = ["target", "select", "reject", "source", "objref"];
/// The keys under which kustomize's transformers are told, by group, version and kind, which fields to change.
const FIELD_SPECS: [&str; 13] = [
    "fieldSpecs",
    "fields",
    "nameReference",
    "varReference",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "commonLabels",
    "templateLabels",
    "labels",
    "commonAnnotations",
    "images",
    "replicas",
];
/// kubectl writes this copy of an object anew with each apply.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const INLINE_PATCHES: [&str; 2] = ["patch", "patchesStrategicMerge"];
const KUSTOMIZE_GROUPS: [&str; 3] = ["kustomize.config.k8s.io", "builtin", "kustomize.toolkit.fluxcd.io"];
const IDENTITY: [&str; 4] = ["apiVersion", "group", "version", "kind"];

/// The CRDs whose objects move, each with the version that they move to.
pub struct TargetVersions<'a>(Vec<(&'a Crd, &'a str)>);

#[derive(Default)]
pub struct References {
    /// What kustomize would silently stop applying.
    pub problems: Vec<Located<Problem>>,
    pub remarks: Vec<Located<Remark>>,
}

/// A map or a list that is being read.
#[derive(Default)]
struct OpenNode {
    is_map: bool,
    /// The key that it stands under, or that its list does.
    under: String,
    /// In a map, the key whose value comes next.
    key: Option<String>,
    /// Its `IDENTITY` fields, with their lines.
    fields: HashMap<String, (String, u64)>,
    /// How many suspects there were when it opened.
    earlier_suspects: usize,
}

impl OpenNode {
    /// Whether kustomize reads what is in it. Flux and Argo CD hand on what stands under `kustomize`, and kustomize's
    /// own files need no `apiVersion`.
    fn is_for_kustomize(&self, is_document: bool) -> bool {
        let is_own = |(api_version, _): &(String, u64)| {
            KUSTOMIZE_GROUPS.contains(&api_version.split('/').next().unwrap_or_default())
        };
        self.under == "kustomize" || self.fields.get("apiVersion").map_or(is_document, is_own)
    }
}

impl<'a> TargetVersions<'a> {
    pub fn new(crds: &'a KnownCrds, selection: &'a Selection) -> Self {
        Self(crds.all().filter_map(|crd| Some((crd, selection.target(crd)?))).collect())
    }

    /// The version that a kind moves to, if it moves.
    pub(super) fn target(&self, group: &str, kind: &str) -> Option<&'a str> {
        self.0.iter().find(|(crd, _)| crd.group == group && crd.names.kind == kind).map(|(_, to)| *to)
    }

    /// The objects in a Helm template that are not plainly at their new version.
    pub fn in_template(&self, text: &str) -> Vec<Located<Problem>> {
        let problem = |(line, crd, to): (u64, &Crd, &str)| located(line, crd, Problem::Template { to: to.to_owned() });
        self.in_lines(text).into_iter().map(problem).collect()
    }

    /// Patches, references and manifests inside strings, in valid YAML.
    pub fn in_yaml(&self, text: &str) -> References {
        let mut found = References::default();
        self.walk(text, None, &mut found);
        found
    }

    /// `string_at` is the line of the string that `text` is, if it is a transformer inside a kustomization.
    fn walk(&self, text: &str, string_at: Option<u64>, found: &mut References) {
        let text = release::without_marks(text);
        let mut stack: Vec<OpenNode> = Vec::new();
        // These are problems only if kustomize reads them, which an `apiVersion` further down may decide.
        let mut suspects = Vec::new();
        for (event, span) in release::events(&text).map_while(Result::ok) {
            let line = string_at.unwrap_or(span.start.line() as u64);
            if matches!(event, Event::MappingEnd | Event::SequenceEnd) {
                let Some(closed) = stack.pop() else { continue };
                self.judge(&closed, stack.last().is_some_and(|parent| !parent.is_map), &mut suspects, found);
                if closed.is_for_kustomize(stack.is_empty()) {
                    found.problems.extend(suspects.drain(closed.earlier_suspects..));
                } else if stack.is_empty() {
                    found.remarks.extend(suspects.drain(..).filter_map(as_remark));
                }
                continue;
            }
            let scalar = event.scalar().map(|(text, _)| text);
            let under = match stack.last_mut() {
                Some(open) if open.is_map && open.key.is_none() => {
                    open.key = Some(scalar.unwrap_or_default().to_owned());
                    continue;
                }
                Some(open) => open.key.take().unwrap_or_else(|| open.under.clone()),
                None => String::new(),
            };
            match (scalar, stack.last_mut()) {
                (Some(value), Some(open)) if IDENTITY.contains(&under.as_str()) => {
                    open.fields.insert(under, (value.to_owned(), line));
                }
                (Some(patch), _) if INLINE_PATCHES.contains(&under.as_str()) => {
                    for (crd, to) in self.in_string(patch) {
                        suspects.push(located(line, crd, Problem::InlinePatch { to: to.to_owned() }));
                    }
                }
                (Some(inline), _) if under == "transformers" && string_at.is_none() => {
                    self.walk(inline, Some(line), found)
                }
                (Some(string), _) if under != LAST_APPLIED => {
                    for (crd, to) in self.in_string(string) {
                        found.remarks.push(located(line, crd, Remark::InString { to: to.to_owned() }));
                    }
                }
                _ if matches!(event, Event::MappingStart(..) | Event::SequenceStart(..)) => {
                    stack.push(OpenNode {
                        is_map: matches!(event, Event::MappingStart(..)),
                        under,
                        earlier_suspects: suspects.len(),
                        ..OpenNode::default()
                    });
                }
                _ => {}
            }
        }
        // A kustomization that breaks off still counts as far as it was read.
        if stack.iter().enumerate().any(|(depth, open)| open.is_for_kustomize(depth == 0)) {
            found.problems.extend(suspects);
        }
    }

    /// `is_item` says whether the map stands in a list.
    fn judge(&self, map: &OpenNode, is_item: bool, suspects: &mut Vec<Located<Problem>>, found: &mut References) {
        let field = |key: &str| map.fields.get(key).map(|(value, _)| value.as_str());
        let (under, kind) = (map.under.as_str(), field("kind"));
        let (group, version, line) = match (map.fields.get("version"), map.fields.get("apiVersion")) {
            // A document, and an item of a List, is an object itself.
            _ if ["", "items"].contains(&under) => return,
            (_, Some((api_version, line))) if kind.is_some() => match api_version.split_once('/') {
                Some((group, version)) => (Some(group), version, *line),
                None => return,
            },
            (Some((version, line)), _) => (field("group"), version.as_str(), *line),
            _ => return,
        };
        let Some((crd, to)) = self.selected(group, version, kind, under == "target") else { return };
        let (from, to) = (version.to_owned(), to.to_owned());
        // Of kustomize's selectors, only a variable's takes an apiVersion.
        let is_selector = field("apiVersion").is_none() || under == "objref";
        if is_selector && SELECTORS.contains(&under) {
            suspects.push(located(line, crd, Problem::PatchTarget { from, to }));
        } else if is_selector && is_item && FIELD_SPECS.contains(&under) {
            suspects.push(located(line, crd, Problem::FieldSpec { from, to }));
        } else if group.is_some() && kind.is_some() {
            found.remarks.push(located(line, crd, Remark::Reference { from, to }));
        }
    }

    /// A CRD that this selects, if it will select none of them once their objects have moved.
    fn selected(
        &self,
        group: Option<&str>,
        version: &str,
        kind: Option<&str>,
        is_target: bool,
    ) -> Option<(&'a Crd, &'a str)> {
        // With no group, `v1` is most likely a built-in kind's.
        let is_meant = |crd: &Crd| match group {
            Some(group) => matches(group, &crd.group) && kind.is_none_or(|kind| matches(kind, &crd.names.kind)),
            None if kind.is_none() => is_target && version != "v1" && crd.version(version).is_some(),
            None => {
                kind.is_some_and(|kind| matches(kind, &crd.names.kind))
                    && (version != "v1" || crd.version(version).is_some())
            }
        };
        let meant: Vec<_> = self.0.iter().copied().filter(|(crd, _)| is_meant(crd)).collect();
        if meant.iter().any(|(_, to)| matches(version, to)) { None } else { meant.first().copied() }
    }

    /// The CRDs of which a string holds a manifest at another version, as YAML, JSON or a template.
    fn in_string(&self, string: &str) -> Vec<(&'a Crd, &'a str)> {
        if !string.contains("apiVersion") {
            return Vec::new();
        }
        let by_lines: HashSet<_> =
            self.in_lines(string).into_iter().map(|(_, crd, _)| (&crd.group, &crd.names.kind)).collect();
        let objects = release::parse(string.as_bytes(), "").unwrap_or_default();
        let is_stale = |(crd, to): &(&Crd, &str)| {
            let mut versions = objects.iter().filter(|it| it.kind == crd.names.kind).map(|it| it.group_version());
            by_lines.contains(&(&crd.group, &crd.names.kind))
                || versions.any(|(group, at)| group == crd.group && at != *to)
        };
        self.0.iter().copied().filter(is_stale).collect()
    }

    /// Goes by the `apiVersion` and `kind` lines that share a document and a column, for text that need not be valid YAML.
    fn in_lines(&self, text: &str) -> Vec<(u64, &'a Crd, &'a str)> {
        let lines: Vec<(u64, &str)> = (1..).zip(text.lines()).collect();
        let mut found = Vec::new();
        for document in lines.split(|(_, line)| line.starts_with("---")) {
            let values = |key: &'static str| {
                document.iter().filter_map(move |(number, line)| {
                    let line = line.trim_start_matches('\u{feff}');
                    let field = line.trim_start_matches([' ', '-']);
                    let value = field.strip_prefix(key)?.split(" #").next()?;
                    Some((*number, line.len() - field.len(), value.trim().trim_matches(['"', '\''])))
                })
            };
            let kinds: HashSet<_> = values("kind:").map(|(_, column, kind)| (column, kind)).collect();
            for &(crd, to) in self.0.iter().filter(|(crd, _)| kinds.iter().any(|(_, kind)| *kind == crd.names.kind)) {
                let is_stale = |api_version: &str| match api_version.split_once('/') {
                    Some((group, version)) if !group.contains("{{") => group == crd.group && version != to,
                    // The group is computed. A kind as common as Ingress is left to the group's name in the text.
                    _ => api_version.contains("{{") && (text.contains(&crd.group) || !is_common(&crd.names.kind)),
                };
                let is_of_kind = |column| kinds.contains(&(column, crd.names.kind.as_str()));
                let stale = values("apiVersion:").filter(|(_, column, value)| is_stale(value) && is_of_kind(*column));
                found.extend(stale.map(|(line, ..)| (line, crd, to)));
            }
        }
        found
    }
}

/// What looks like a selector or a patch in a document of another tool only mentions the old version.
fn as_remark(Located { line, subject, what }: Located<Problem>) -> Option<Located<Remark>> {
    let what = match what {
        Problem::PatchTarget { from, to } | Problem::FieldSpec { from, to } => Remark::Reference { from, to },
        Problem::InlinePatch { to } => Remark::InString { to },
        _ => return None,
    };
    Some(Located { line, subject, what })
}

/// To kustomize, each part of a selector is a regular expression.
fn matches(pattern: &str, text: &str) -> bool {
    if pattern.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) {
        return pattern == text;
    }
    Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|pattern| pattern.is_match(text))
}

/// Built-in kinds whose apiVersion charts compute, and whose names CRDs also use.
fn is_common(kind: &str) -> bool {
    ["Deployment", "Ingress", "NetworkPolicy", "Role", "RoleBinding", "Service"].contains(&kind)
}

fn located<T>(line: u64, crd: &Crd, what: T) -> Located<T> {
    Located { line: Some(line), subject: Some(crd.names.kind.clone()), what }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::crd::Names;

    fn widgets() -> Crd {
        Crd {
            group: "a.io".to_owned(),
            names: Names { kind: "Widget".to_owned(), ..Names::default() },
            ..Crd::default()
        }
    }

    #[test]
    fn a_patch_or_a_reference_is_named_only_if_it_is_left_behind() {
        for (text, expected) in [
            ("patches:\n- target: {group: a.io, version: v1beta1, kind: Widget}", Some("PatchTarget")),
            ("patchesJson6902:\n- target: {version: v1beta1, kind: Widget}", Some("PatchTarget")),
            ("replacements:\n- source: {version: v1beta1, group: a.io}", Some("PatchTarget")),
            ("patches:\n- patch: \"apiVersion: a.io/v1beta1\\nkind: Widget\"", Some("InlinePatch")),
            ("spec:\n  checks: [{apiVersion: a.io/v1beta1, kind: Widget}]", Some("Reference")),
            ("patches:\n- target: {group: a.io, version: v2, kind: Widget}", None),
            ("patches:\n- target: {group: a.io, version: v1beta.*}", Some("PatchTarget")),
            ("patches:\n- target: {version: v1beta1, kind: Widget|Gadget}", Some("PatchTarget")),
            ("patches:\n- target: {group: a.io, version: v.*}", None),
            ("patches:\n- target: {group: b.io, version: v1beta1, kind: Widget}", None),
            ("patches:\n- target: {kind: Widget}", None),
            ("kind: LabelTransformer\nfieldSpecs: [{version: v1beta1, kind: Widget, path: a}]", Some("PatchTarget")),
            ("nameReference:\n- {group: a.io, version: v1beta1, kind: Widget}", Some("PatchTarget")),
            ("labels:\n- fields: [{group: a.io, version: v1beta1, path: a}]", Some("PatchTarget")),
            ("images:\n- {version: v2, kind: Widget, path: a}", None),
            ("metadata:\n  labels: {kind: Widget, version: v3}", None),
            ("images:\n- {name: app, version: v1beta1}", None),
            ("vars:\n- objref: {apiVersion: a.io/v1beta1, kind: Widget}", Some("PatchTarget")),
            ("transformers:\n- \"a: 1\\ntarget: {version: v1beta1, kind: Widget}\"", Some("PatchTarget")),
            ("spec:\n  target: {apiVersion: a.io/v1beta1, kind: Widget}", Some("Reference")),
            ("spec:\n  sync: [{group: a.io, version: v1beta1, kind: Widget}]", Some("Reference")),
            ("data:\n  a: \"apiVersion: a.io/v1beta1\\nkind: Widget\\nspec: {{ .spec }}\"", Some("Reference")),
            ("data:\n  a: '[{\"apiVersion\": \"a.io/v1beta1\", \"kind\": \"Widget\"}]'", Some("Reference")),
            ("data:\n  a: '{apiVersion: a.io/v2, kind: Widget}'", None),
            ("kubectl.kubernetes.io/last-applied-configuration: '{apiVersion: a.io/v1beta1, kind: Widget}'", None),
            ("managedFields:\n- {apiVersion: a.io/v1beta1, manager: m}", None),
            ("items:\n- {apiVersion: a.io/v1beta1, kind: Widget}", None),
        ] {
            let outcome = TargetVersions(vec![(&widgets(), "v2")]).in_yaml(text);
            let problems = outcome.problems.iter().map(|problem| (problem.line, problem.what.code()));
            let found: Vec<_> =
                problems.chain(outcome.remarks.iter().map(|remark| (remark.line, "Reference"))).collect();
            assert_eq!(found, Vec::from_iter(expected.map(|code| (Some(2), code))), "{text}");
        }
    }

    #[test]
    fn a_template_is_named_only_if_it_may_hold_an_old_version() {
        for (api_version, kind, is_named) in [
            ("a.io/v1beta1", "Widget", true),
            ("\"a.io/{{ .Values.version }}\"", "Widget", true),
            ("{{ include \"version\" . }}", "Widget", true),
            ("a.io/v2 # new", "Widget", false),
            ("b.io/v1beta1", "Widget", false),
            ("a.io/v1beta1", "Gadget", false),
        ] {
            for (first, next) in [("", ""), ("  ", "  "), ("- ", "  ")] {
                let text = format!(
                    "{{{{- range .Values.all }}}}\n{first}apiVersion: {api_version}\n{next}kind: {kind}\n{{{{- end }}}}\n"
                );
                let found = TargetVersions(vec![(&widgets(), "v2")]).in_template(&text);
                assert_eq!(found.first().and_then(|problem| problem.line), is_named.then_some(2), "{text}");
            }
        }
    }
}
