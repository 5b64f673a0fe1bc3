//! The rewrite of single objects, for a caller that is about to write them itself.

use serde_json::value::to_raw_value;

use super::rewrite::{RewriteScope, Rewriter};
use super::scan::Listed;
use super::tally::Verdict;
use super::{Engine, Options, Reporter};
use crate::api::Reason;
use crate::model::{Definition, Identity, Obstacle, Route, Target};

/// Any write stores an object at the storage version, and prunes it. A rewrite ahead of that write checks it for loss,
/// saves what it removes and keeps the field owners. It needs no fence, as no trim follows.
pub struct SingleRewrite {
    pub route: Route,
    target: Target,
    options: Options,
    progress: Reporter,
}

impl SingleRewrite {
    pub fn plan(definition: Definition, options: &Options) -> Result<Self, Obstacle> {
        let options = Options { force: definition.crd.unverified_trim().is_some(), ..options.for_crd(&definition.crd) };
        let target = Target::Custom(definition.crd.clone().into());
        let route = Route::plan(definition, options.route_request())?;
        Ok(Self { route, target, options, progress: Reporter::default() })
    }

    /// Returns the function that rewrites one object.
    pub async fn start<'a>(&'a self, engine: &'a Engine) -> impl AsyncFn(&Identity) -> Result<(), Obstacle> + 'a {
        let crd = self.route.crd();
        let scope = if crd.needs_migration() { RewriteScope::Everything } else { RewriteScope::StaleOwners };
        let rewriter = Rewriter::new(engine, &self.target, Some(&self.route), &self.options, &self.progress, scope);
        let may_mutate =
            engine.admission.within(std::time::Duration::ZERO).await.may_match(&crd.group, &crd.names.plural);
        async move |id: &Identity| {
            let object = rewriter.whole.get(id).await?;
            let mut value = object.value;
            value["metadata"]["managedFields"] = serde_json::json!(object.owners);
            let json = to_raw_value(&value).map_err(|error| Obstacle::new(Reason::RequestFailed, error.to_string()))?;
            let listed = Listed { json, is_as_asked: true, views: Default::default(), compared: None };
            match rewriter.rewrite(listed, may_mutate).await? {
                (_, Verdict::Failed(obstacle), _) => Err(obstacle),
                _ => Ok(()),
            }
        }
    }
}
