//! Tells a newcomer what to look at, as it happens.

use std::time::Duration;

use heddle_rm::View;
use heddle_sched::QueueBook;
use tokio::time::sleep;

use super::layout::{ETL, REPORTS, TRAINING};
use super::{BOOKED, BORROWER, LIMITED, OWNER, ROUND};
use crate::local::LocalCluster;
use crate::say;

const GLANCE: Duration = Duration::from_millis(500);

/// No sight waits for another, since a visitor may kill the app that would have caused it.
pub(super) async fn narrate(cluster: &LocalCluster) {
    let (view, console) = (&cluster.view(), cluster.console_url());
    let point_out = |what: String, page: &str| say(&format!("{what}\n        See {console}#/{page}"));
    say("seven sample tenants arrive in the next 40 seconds; open the console to watch them");
    let borrowing = async {
        let etl = until(view, ETL, |book| book.share().used.amount.memory() > book.share().guarantee.memory()).await;
        let (used, owed) = (gib(&etl), etl.share().guarantee.memory() >> 10);
        let user = BORROWER.user;
        point_out(
            format!("BORROWING: {ETL} is guaranteed {owed} GiB, but the rest is idle, so {user} has {used}."),
            "queues",
        );
    };
    let preemption = async {
        until(view, ETL, |book| book.turnover.preempted > 0).await;
        until(view, TRAINING, |book| gib(book) > 0).await;
        let (owner, borrower) = (OWNER.user, BORROWER.user);
        point_out(
            format!("PREEMPTION: {owner} wants the share of {TRAINING}, so it is taken back from {borrower}."),
            "",
        );
    };
    let wait = async {
        loop {
            let waiting = view.waiting().await;
            let app = waiting.apps.iter().find(|app| *app.record.submission.user == *LIMITED.user);
            let reason = app.and_then(|app| app.reason.as_ref()).filter(|reason| reason.cause == "user_limit");
            if let Some((app, reason)) = app.zip(reason) {
                break point_out(
                    format!("A WAIT, EXPLAINED: {}", reason.sentence),
                    &format!("apps/{}", app.record.id()),
                );
            }
            sleep(GLANCE).await;
        }
    };
    let reservation = async {
        let used = gib(&until(view, REPORTS, |book| gib(book) >= i64::from(BOOKED.tasks * BOOKED.mib / 1024)).await);
        point_out(
            format!("A RESERVATION: {} booked {used} GiB of {REPORTS} ahead, and has them now.", BOOKED.user),
            "plan",
        );
    };
    tokio::join!(borrowing, preemption, wait, reservation);
    say(&format!("that is the tour; the tenants come back every {} minutes", ROUND.as_secs() / 60));
}

async fn until(view: &View, path: &str, is_seen: impl Fn(&QueueBook) -> bool) -> QueueBook {
    loop {
        let root = view.scheduler().root;
        if let Some(queue) = root.descendants().find(|queue| *queue.book.path == *path && is_seen(&queue.book)) {
            return queue.book.clone();
        }
        sleep(GLANCE).await;
    }
}

/// In containers that run, and not on nodes that are only held.
fn gib(book: &QueueBook) -> i64 {
    (book.share().used.amount.memory() - book.share().held.amount.memory()) >> 10
}
