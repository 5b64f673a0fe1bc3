//! What the first release, commit 05849b9, left behind still opens. Never edit a fixture: add one for a new format.
//!
//! | In `fixtures/` | Is |
//! |---|---|
//! | `checkpoint.json` | a request whose controller was killed during a pass over 260 Widgets |
//! | `backup.yaml` | the file of a `migrate --allow-data-loss --backup` |
//! | `killed-prepare.json`, `killed-rescue.json` | a CRD after that command was killed before its second write |
//! | `chart.tgz` | the chart, which `packaging/lifecycle.rs` upgrades from |

mod backup;
mod checkpoint;
mod edit;
