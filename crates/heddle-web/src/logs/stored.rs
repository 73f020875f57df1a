//! The RM's own reading of aggregated logs, for when a node no longer has them or is gone itself.

use std::io;

use axum::http::StatusCode;
use heddle_logs::{AppLogs, StoredFolder};
use heddle_model::{AppId, ContainerId, UploadState};
use heddle_rm::{AppView, Caller, Declined};

use super::{Failure, Listing, PIECE_BYTES, Piece, span};

/// An app whose logs the caller asks for.
pub(super) struct Stored {
    caller: Caller,
    id: AppId,
    /// `None` if the RM does not know it.
    app: Option<AppView>,
}

impl Stored {
    /// `None` where aggregation is off.
    pub(super) async fn of(caller: &Caller, id: AppId) -> Option<Stored> {
        caller.archive()?;
        Some(Stored { caller: caller.clone(), id, app: caller.app(id).await.ok() })
    }

    /// Whether no node has anything more.
    pub(super) fn is_whole(&self) -> bool {
        self.state() == Some(UploadState::Succeeded)
    }

    pub(super) fn is_over(&self) -> bool {
        self.app.as_ref().is_none_or(|app| app.state.is_over())
    }

    pub(super) fn state(&self) -> Option<UploadState> {
        self.app.as_ref().map(|app| app.log_uploads)
    }

    /// Whether a container's logs may be partly on its node, and partly uploaded.
    pub(super) fn rolls(&self) -> bool {
        self.app
            .as_ref()
            .and_then(|app| app.submission.log_rules.as_ref())
            .is_some_and(|rules| rules.asks_for_rolling())
    }

    /// It checks the app's ACLs. Those of an app that the RM does not know are in its uploads.
    pub(super) async fn uploads(&self) -> Result<Option<AppLogs>, Failure> {
        let (caller, id) = (&self.caller, self.id);
        let Some(archive) = caller.archive() else { return Ok(None) };
        let forbidden = |declined: Declined| Failure(StatusCode::FORBIDDEN, declined.message);
        if let Some(app) = &self.app {
            caller.check_view(id).map_err(forbidden)?;
            return archive.app_of(&app.submission.user, id).await.map_err(unreadable);
        }
        let Some(found) = archive.search(id, Some(caller.name())).await.map_err(unreadable)? else { return Ok(None) };
        caller.check_logs_of(id, &found.owner().await.map_err(unreadable)?).map_err(forbidden)?;
        Ok(Some(found))
    }

    /// `host` is that of the container's node, if that is known.
    pub(super) async fn list(&self, id: ContainerId, host: Option<&str>) -> Result<Option<Listing>, Failure> {
        Ok(self.folder(id, host).await?.map(|folder| Listing::of_uploads(id, folder)))
    }

    pub(super) async fn piece(
        &self,
        id: ContainerId,
        host: Option<&str>,
        name: &str,
        start: i64,
    ) -> Result<Option<Piece>, Failure> {
        let Some(folder) = self.folder(id, host).await? else { return Ok(None) };
        let log = folder.logs.get(name).ok_or_else(|| Failure::no_such_file(id, name))?;
        let (size, span) = (log.length, span(log.length, start, PIECE_BYTES));
        let bytes = log.read(span.clone()).await.map_err(unreadable)?.into();
        Ok(Some(Piece { start: span.start, size, is_last: span.end == size, bytes }))
    }

    async fn folder(&self, id: ContainerId, host: Option<&str>) -> Result<Option<StoredFolder>, Failure> {
        let near = |uploads: AppLogs| if let Some(host) = host { uploads.of_host(host) } else { Some(uploads) };
        match self.uploads().await?.and_then(near) {
            Some(uploads) => uploads.container(id).await.map_err(unreadable),
            None => Ok(None),
        }
    }
}

pub(super) fn unreadable(error: io::Error) -> Failure {
    Failure(StatusCode::BAD_GATEWAY, format!("Cannot read the aggregated logs: {error}"))
}
