//! What holds without a cluster.

use std::fs;
use std::path::Path;

use e2e::*;

use crate::page::Page;
use crate::terminal::Terminal;

/// Every page of the manual. What else lies in `docs/` itself only forwards released links.
fn manual() -> Vec<String> {
    let folders = ["docs/start", "docs/guides", "docs/reference"];
    folders.into_iter().flat_map(pages_in).chain(["docs/contributing.md".to_owned()]).collect()
}

fn pages_in(folder: &str) -> Vec<String> {
    let files = fs::read_dir(tools::repository().join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    files.map(|file| format!("{folder}/{}", file.display())).filter(|name| name.ends_with(".md")).collect()
}

/// The targets of its links, but for those to other sites.
fn links(page: &Page) -> Vec<&str> {
    let targets = page.prose().into_iter().flat_map(|line| line.split("](").skip(1));
    targets.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|target| !target.contains("://")).collect()
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_'));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

pub fn resolves(page: &Page, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.name.clone().into() } else { Path::new(&page.name).with_file_name(file) };
    let has_anchor = || {
        let target = Page::read(path.to_str().unwrap());
        target.headings().into_iter().any(|it| anchor(it) == wanted)
            || target.text.contains(&format!("<a id=\"{wanted}\">"))
    };
    tools::repository().join(&path).exists() && (wanted.is_empty() || has_anchor())
}

#[test]
fn every_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    let others = ["README.md", "CHANGELOG.md", "charts/storage-migrator/README.md"].map(str::to_owned);
    for page in manual().into_iter().chain(pages_in("docs")).chain(others).map(|name| Page::read(&name)) {
        let dead = links(&page).into_iter().filter(|link| !resolves(&page, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.name)));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    let mut unlisted = manual();
    unlisted.retain(|name| !links(&readme).contains(&name.as_str()));
    assert!(unlisted.is_empty(), "{unlisted:?}");
}

#[test]
fn every_finding_has_a_heading_of_its_own() {
    let check = "storage-migrator check --from releases/3.0.yaml -f releases/3.0.yaml -o json";
    let report = Terminal::new(None).run(check).success().json();
    let codes: Vec<_> = items(&report["checks"]).iter().map(|check| text(&check["code"])).collect();

    let page = Page::read("docs/reference/findings.md");

    assert_eq!(Vec::from_iter(page.headings().into_iter().filter(|heading| !heading.contains(' '))), codes);
}

#[test]
fn every_flag_is_in_the_reference() {
    let pages = ["reference/cli", "reference/controller", "guides/convert"];
    let reference = String::from_iter(pages.map(|page| Page::read(&format!("docs/{page}.md")).text));
    let mut missing = Vec::new();
    for command in ["status", "migrate", "check", "prepare", "convert", "rescue", "restore", "controller"] {
        let help = Cmd::migrator(&format!("{command} -h")).run().success().stdout;
        let rows = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let flags = rows.filter_map(|row| row.split([' ', '[']).find(|word| word.starts_with("--")));
        let is_named = |flag: &str| ["`", " ", "="].iter().any(|end| reference.contains(&format!("`{flag}{end}")));
        missing.extend(flags.filter(|flag| !is_named(flag)).map(|flag| format!("{command} {flag}")));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn every_page_that_the_code_names_exists() {
    let search = "-rhoE docs/[a-z/]+[.]md src charts config scripts .github action.yml Makefile";
    let named = Cmd::new("grep").words(search).current_dir(tools::repository()).run().success().stdout;
    let manual = manual();
    let unknown = Vec::from_iter(named.lines().filter(|name| !manual.iter().any(|page| page == name)));
    assert!(unknown.is_empty(), "{unknown:?}");
}
