//! Keeps the readers of large replies from taking the threads that serve AMs and nodes.

use std::sync::Arc;

use tokio::sync::Semaphore;

/// However many clients ask, one piece of a listing and one large document are being built at a time.
#[derive(Clone)]
pub(crate) struct Pace {
    pieces: Arc<Semaphore>,
    documents: Arc<Semaphore>,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace { pieces: Arc::new(Semaphore::new(1)), documents: Arc::new(Semaphore::new(1)) }
    }
}

impl Pace {
    /// For work of well under a millisecond. Other tasks get their turn before the next piece does.
    pub(crate) async fn piece<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.pieces.acquire().await;
        let piece = work();
        tokio::task::yield_now().await;
        piece
    }

    /// For work that cannot be divided. It runs on a thread of its own.
    pub(crate) async fn document<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.documents.clone().acquire_owned().await;
        // The turn goes with the work, which does not stop if the client leaves.
        match tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(|error| error.try_into_panic()) {
            Ok(document) => document,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
