use crate::check::{Code, Facts, Finding, Fix, Gap, Judge, JudgeRule, Partial, RemovedCrd, Repair, Severity};

pub const JUDGE: Judge =
    Judge::new(Code::CrdRemoved, "whether the installer will delete a CRD", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    let Partial { found, gap } = &facts.removed_crds;
    let unchecked = gap.iter().map(|gap| JUDGE.unchecked("customresourcedefinitions.apiextensions.k8s.io", gap));
    found.iter().map(finding).chain(unchecked).collect()
}

fn finding(crd: &RemovedCrd) -> Finding {
    let (may_have_objects, with) = match &crd.objects {
        Ok(objects) if objects.count > 0 => (true, format!(" with its {objects}")),
        Ok(_) => (false, ". It has no objects".to_owned()),
        Err(gap) => (*gap != Gap::NoCluster || crd.is_by_deployer, " with any objects that it has".to_owned()),
    };
    let what = if crd.is_in_crds_folder { "has moved out of the chart's templates" } else { "has left the release" };
    let installer = crd.owner.as_ref().map_or("its installer".to_owned(), ToString::to_string);
    let mut message = format!("the CRD {what}, so {installer} will delete it{with}");
    if may_have_objects {
        message += &format!(". To let it go, add {}", JUDGE.ignore_flag(&crd.name));
    }
    let fix = match crd.owner {
        _ if !may_have_objects => Fix::by_hand("if nothing will create such objects, there is nothing to do"),
        None => {
            Fix::by_hand("put the CRD back, or have your installer keep it. `prepare` can see to that on each cluster")
        }
        Some(_) => Fix::prepare(),
    };
    let finding = JUDGE.finding(Severity::blocker_if(may_have_objects), &crd.name, message, fix);
    let finding = finding.caused_at(crd.place.as_ref());
    // An empty CRD that was kept would stay for good, with no installer to look after it.
    let keep = if may_have_objects { crd.owner.clone().map(Repair::Keep) } else { None };
    Finding { objects: crd.objects.clone().ok(), ..finding.with_repair(keep) }
}
