use super::phrases::is_conversion;
use crate::check::{
    Code, Collision, CrdFacts, Facts, Finding, Fix, FixCommand, Judge, JudgeRule, ServingFault, Severity,
};
use crate::model::remedy::BEING_DELETED;
use crate::model::text::{list, shell_word};

pub const JUDGE: Judge =
    Judge::new(Code::CrdNotServed, "whether the API server serves the CRD", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    let new = facts.new_crds.iter().map(|crd| (&crd.next.name, &crd.collision));
    let collisions = new.chain(facts.crds.iter().map(|crd| (&crd.next.name, &crd.collision)));
    let mut findings: Vec<_> =
        collisions.filter_map(|(name, collision)| Some(names_taken(name, collision.as_ref()?))).collect();
    for crd in facts.crds.iter().filter(|crd| crd.collision.is_none()) {
        findings.extend(crd.now.is_terminating.then(|| being_deleted(crd)));
        findings.extend(crd.serving.found.iter().find_map(|fault| not_served(crd, fault)));
        findings.extend(serves_nothing(crd, facts));
        findings.extend(crd.serving.gap.iter().map(|gap| JUDGE.unchecked(crd.name(), gap)));
    }
    findings
}

fn names_taken(crd: &str, Collision { other, names }: &Collision) -> Finding {
    let names = list(names, 10);
    let message =
        format!("the API server accepts this CRD but will not serve it, because {other} already has the name {names}");
    JUDGE.blocker(crd, message, Fix::by_hand("give one of the two CRDs other names, or another group"))
}

fn being_deleted(crd: &CrdFacts) -> Finding {
    let save = FixCommand::Kubectl(format!("get {} --all-namespaces -o yaml", shell_word(crd.name())));
    let advice =
        "let the deletion end, install the release, and create the objects again. First save those that are left";
    JUDGE.blocker(crd.name(), BEING_DELETED, Fix::run(advice, save))
}

fn not_served(crd: &CrdFacts, fault: &ServingFault) -> Option<Finding> {
    let describe = FixCommand::Kubectl(format!("describe crd {}", shell_word(crd.name())));
    let fix = Fix::run("see what the CRD's conditions say", describe);
    let (message, fix) = match fault {
        // `ConversionUnavailable` tells of that.
        ServingFault::Unreadable { cause, .. } if is_conversion(cause.reason) => return None,
        ServingFault::Unreadable { version, cause } => {
            (format!("the installed CRD cannot be read at {version}: {cause}"), fix)
        }
        ServingFault::NotEstablished { said } if said.is_empty() => {
            ("the installed CRD is not Established".to_owned(), fix)
        }
        ServingFault::NotEstablished { said } => (format!("the installed CRD is not Established: {said}"), fix),
        ServingFault::BadCaBundle => (
            "the caBundle of the conversion webhook is a placeholder, not a certificate, so no object can be converted"
                .to_owned(),
            Fix::by_hand("see that whatever injects the certificate, such as cert-manager's cainjector, is running"),
        ),
    };
    Some(JUDGE.blocker(crd.name(), message, fix))
}

fn serves_nothing(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let is_news = crd.now.served().next().is_some() || facts.options.installed;
    let is_empty = crd.objects.are_none() && facts.has_cluster() && crd.now.served().next().is_some();
    if !is_news || is_empty || crd.next.versions.is_empty() || crd.next.served().next().is_some() {
        return Vec::new();
    }
    let has_objects = crd.objects.metadata.as_ref().is_ok_and(|metadata| metadata.count > 0);
    let message = "the release serves no version of this CRD, so its objects cannot be read or deleted";
    let fix = Fix::by_hand("have the release serve a version, or delete the objects while one is served");
    // Objects that could not be counted would have made it a blocker.
    let unchecked = crd.objects.metadata.as_ref().err().map(|gap| JUDGE.unchecked(crd.name(), gap));
    [JUDGE.finding(Severity::blocker_if(has_objects), crd.name(), message, fix)].into_iter().chain(unchecked).collect()
}
