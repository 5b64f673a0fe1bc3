//! An alert's link leads to its remedy, and so does every link that an earlier chart prints.

use crate::links::resolves;
use crate::page::Page;

const ANY_REASON: &str = "{{ $labels.reason | toLower }}";

/// What the alerts of earlier charts can have for a reason. Never remove one.
const RELEASED_REASONS: &str =
    "DataLoss AdmissionMutates AdmissionDenied Invalid OwnershipAtRisk TooLarge NamespaceGone
    ConversionFailed LossUnchecked StaleOwners RequestFailed StillStorageVersion NoServedVersion StorageVersionUnserved
    CrdNotServed ConversionUnavailable AdmissionUnavailable VersionGone CorruptObject ListFiltered UnfinishedEdit
    CrdUnstable Forbidden Unauthorized ServerUnavailable BackupFailed OutOfScope TimedOut Interrupted BadInput
    VersionInUse StaleOwnerReferences HelmReleaseStale AdmissionRuleStale NeedsMigration TrimUnverified StaleServer
    NoMatch ValuesLost";

/// The variants of the product's `Reason`.
fn reasons() -> Vec<String> {
    let source = Page::read("src/api/reason.rs").text;
    let variants = source.lines().filter_map(|line| line.trim().strip_suffix(','));
    variants.filter(|word| word.chars().all(char::is_alphabetic)).map(str::to_owned).collect()
}

#[test]
fn each_alert_links_straight_to_a_section_of_the_manual() {
    let (rules, root) = (Page::read("charts/storage-migrator/files/alerts.yaml").text, Page::read("README.md"));
    let links = Vec::from_iter(rules.lines().filter_map(|line| line.trim().strip_prefix("runbook_url: ")));
    assert_eq!(links.len(), rules.matches("- alert: ").count());
    let reasons = reasons();
    assert!(reasons.iter().any(|reason| reason == "DataLoss"));

    for (link, reason) in links.iter().flat_map(|link| reasons.iter().map(move |reason| (link, reason))) {
        let link = link.trim_matches('"').replace(ANY_REASON, &reason.to_lowercase());
        assert!(link.starts_with("docs/guides/") || link.starts_with("docs/reference/"), "{link} only forwards");
        assert!(link.contains('#') && resolves(&root, &link), "{link}");
    }
}

#[test]
fn a_released_link_is_forwarded_to_its_section() {
    let reason = |name: &str| ("reasons", name.to_owned(), format!("reference/reasons.md#{}", name.to_lowercase()));
    let guide = |page, heading: &str, anchor| (page, heading.to_owned(), format!("guides/troubleshooting.md#{anchor}"));
    let others =
        [guide("install", "Alerts", "alerts"), guide("guard", "After a refusal", "the-guard-has-refused-a-change")];

    for (page, heading, target) in RELEASED_REASONS.split_whitespace().map(reason).chain(others) {
        // A heading that is a link has the anchor of its text.
        let (page, wanted) = (Page::read(&format!("docs/{page}.md")), format!("[{heading}]({target})"));
        assert!(page.headings().contains(&wanted.as_str()), "{} lacks the heading {wanted}", page.name);
        assert!(resolves(&page, &target), "{target}");
    }
}
