//! `heddle apps`: lists apps, shows one, moves it, or changes its priority.

mod report;

use std::cmp::Reverse;

use anyhow::{Result, bail};
use heddle_model::AppId;
use heddle_wire::proto::{self, AppState};

pub(crate) use self::report::{App, tabulate};
use crate::clock::Clock;
use crate::screen::{Listing, print_json, print_line};
use crate::{Action, Rm, parse_id, queues};

pub(crate) const LIVE: [AppState; 5] =
    [AppState::New, AppState::NewSaving, AppState::Submitted, AppState::Accepted, AppState::Running];

#[derive(clap::Args)]
pub struct Apps {
    #[command(subcommand)]
    command: Option<Command>,

    /// Show this application, with its attempts and containers
    #[arg(value_parser = parse_id::<AppId>, conflicts_with_all = ["Filter", "limit"])]
    app: Option<AppId>,

    #[command(flatten)]
    filter: Filter,

    #[command(flatten)]
    listing: Listing,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Filter {
    /// Also those that have ended
    #[arg(short, long)]
    all: bool,

    /// Only those in these states
    #[arg(
        short,
        long = "state",
        value_name = "STATE",
        value_delimiter = ',',
        ignore_case = true,
        conflicts_with = "all"
    )]
    #[arg(value_parser = ["accepted", "running", "finished", "failed", "killed"])]
    states: Vec<String>,

    /// Only these users'
    #[arg(short, long = "user", value_name = "USER", value_delimiter = ',')]
    users: Vec<String>,

    /// Only those in this queue, or below it
    #[arg(short, long)]
    queue: Option<String>,

    /// Only those of these types, such as SPARK
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,

    /// Only those with one of these tags
    #[arg(short, long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Move an application to another queue
    Move {
        #[arg(value_parser = parse_id::<AppId>)]
        app: AppId,
        queue: String,
    },
    /// Change an application's priority in its queue. A higher one is served first
    Priority {
        #[arg(value_parser = parse_id::<AppId>)]
        app: AppId,
        #[arg(allow_negative_numbers = true)]
        priority: i32,
    },
}

impl Action for Apps {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let clock = Clock::read()?;
        match (self.command, self.app) {
            (Some(Command::Move { app, queue }), _) => move_to(rm, app, queue).await,
            (Some(Command::Priority { app, priority }), _) => prioritize(rm, app, priority).await,
            (None, Some(id)) => {
                let details = App::fetch(rm, id).await?.with_details(rm).await;
                if self.json { print_json(&details.as_json()) } else { print_line(&details.describe(&clock)) }
            }
            (None, None) => {
                let mut apps = self.filter.fetch(rm).await?;
                apps.sort_by_key(|app| Reverse(app.id));
                self.listing.show(&apps, self.json.then_some(App::as_json), |shown| match shown {
                    [] if self.filter.all || !self.filter.states.is_empty() => "No applications.".to_owned(),
                    [] => "No live applications. --all shows those that have ended.".to_owned(),
                    _ => tabulate(shown, clock.now),
                })
            }
        }
    }
}

impl Filter {
    async fn fetch(&self, rm: &mut Rm) -> Result<Vec<App>> {
        let named = |name: &String| AppState::from_str_name(&format!("APP_STATE_{}", name.to_uppercase()));
        let states: Vec<AppState> = match self.all || !self.states.is_empty() {
            true => self.states.iter().filter_map(named).collect(),
            false => LIVE.to_vec(),
        };
        let request = proto::AppsRequest {
            states: states.into_iter().map(Into::into).collect(),
            users: self.users.clone(),
            app_types: self.types.clone(),
            tags: self.tags.iter().map(|tag| tag.to_lowercase()).collect(),
            ..Default::default()
        };
        let mut apps = App::list(rm, &request).await?;
        // The RM's own filter takes leaves, and would miss one that has since gone, such as a reservation's.
        if let Some(name) = &self.queue {
            let top = format!("{}.", queues::fetch(rm, name.trim()).await?[0].path);
            apps.retain(|app| format!("{}.", app.report.queue()).starts_with(&top));
        }
        Ok(apps)
    }
}

async fn move_to(rm: &mut Rm, app: AppId, queue: String) -> Result<()> {
    queues::fetch(rm, queue.trim()).await?;
    rm.call::<proto::Empty>("moveApplicationAcrossQueues", &proto::MoveRequest { app: app.into(), queue }).await?;
    print_line(&format!("Moved {app} to {}.", App::fetch(rm, app).await?.report.queue()))
}

async fn prioritize(rm: &mut Rm, app: AppId, priority: i32) -> Result<()> {
    if App::fetch(rm, app).await?.is_over() {
        bail!("{app} has ended, so its priority stays as it is");
    }
    let request = proto::PriorityRequest { app: app.into(), priority: priority.into() };
    let reply: proto::PriorityReply = rm.call("updateApplicationPriority", &request).await?;
    print_line(&match reply.priority.map_or(priority, |given| given.value()) {
        given if given == priority => format!("{app} has the priority {given}."),
        given => format!("{app} has the priority {given}, the most that yarn.cluster.max-application-priority allows."),
    })
}
