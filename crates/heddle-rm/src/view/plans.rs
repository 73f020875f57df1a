//! The plans and their reservations.

use std::sync::Arc;

use heddle_plan::{Load, Reservation};

use super::View;

pub struct PlanView {
    pub path: Arc<str>,
    pub size: Load,
    /// In the order of their ids, with those that have ended lately.
    pub reservations: Vec<Arc<Reservation>>,
}

impl View {
    pub fn plans(&self) -> Vec<PlanView> {
        let empty: Vec<PlanView> = {
            let books = self.0.books.read();
            let plans = books.plans().map(|(key, queue)| {
                let (amount, _, ops) = books.plan_size(key);
                PlanView { path: queue.path.clone(), size: Load { amount, ops: ops.into() }, reservations: Vec::new() }
            });
            plans.collect()
        };
        let all: Vec<Arc<Reservation>> = self.0.reservations.read().values().cloned().collect();
        let fill = |plan: PlanView| PlanView {
            reservations: all.iter().filter(|own| own.plan == plan.path).cloned().collect(),
            ..plan
        };
        empty.into_iter().map(fill).collect()
    }
}
