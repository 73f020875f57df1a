//! The core and its scheduler, driven on a simulated clock. Only `rig` calls them.

mod bandwidth;
mod checks;
mod lifecycles;
mod placement;
mod policies;
mod random;
mod rig;
mod work;
