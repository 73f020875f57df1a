//! The rules that choose an app's queue.

/// With none, an app goes to the queue that it names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlacementRules {}
