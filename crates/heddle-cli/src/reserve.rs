//! `heddle reserve`: books capacity ahead of time, in a person's words.

mod booking;
mod define;
mod timeline;
mod words;

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, bail};
use heddle_model::{Definition, ReservationId, Time};
use heddle_wire::{ToModel, proto};
use serde_json::Value;

use self::booking::{Booking, Plans};
use self::define::{Drafter, describe};
use self::timeline::Timeline;
use self::words::{EXAMPLE, Wish, read_moment};
use crate::clock::Clock;
use crate::queues::Queue;
use crate::screen::{Listing, Screen, note, one_line, print_json, print_line};
use crate::table::{fields, table_sparing};
use crate::{Action, Rm, amounts, parse_id};

const WORDS: &str = "\
Words:
  A stage    20 containers of 4G [and 2 cores] for 2h [, 5 at a time]
  More       STAGE then STAGE [, without gaps]  |  STAGE and STAGE  |  STAGE or STAGE
  Start      from TIME  |  at TIME              [default: now]
  Deadline   done by TIME  |  until TIME  |  within 8h   [default: as soon as it can be done]
  Repeats    every day  |  every 6h  |  once
  Terms      with 500 ops  |  at most 20 AMs
  TIME       06:00  |  6am  |  tomorrow 22:00  |  friday noon  |  2030-01-31 12:00  |  in 30m  |  now

Examples:
  heddle reserve \"20 containers of 4G for 2h, done by 06:00\"
  heddle reserve --name etl \"8 containers of 2G from 22:00 until 23:30, every day\"
  heddle reserve change reservation_1700000000000_0001 \"for 3h\"";

/// The most slices that a receipt shows.
const SLICES_SHOWN: usize = 8;
const LONGEST_DRAWING: Duration = Duration::from_secs(10 * 366 * 86_400);

#[derive(clap::Args)]
#[command(after_help = WORDS)]
pub struct Reserve {
    #[command(subcommand)]
    command: Option<Command>,

    /// What to book
    words: Vec<String>,

    /// The reservation's name
    #[arg(long)]
    name: Option<String>,

    /// The queue that takes the reservation [default: the only one that takes any]
    #[arg(short, long, global = true)]
    queue: Option<String>,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the reservations that have not ended
    List {
        /// Also those that have ended lately
        #[arg(short, long)]
        all: bool,
        /// Only this user's
        #[arg(short, long)]
        user: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Change the parts that are given, and keep the rest. If that is refused, it stays as it was
    #[command(after_help = WORDS)]
    Change {
        #[arg(value_parser = parse_id::<ReservationId>)]
        id: ReservationId,
        /// What changes, such as "for 3h", "30 containers" or "stage 2 of 8G"
        #[arg(required_unless_present = "name")]
        words: Vec<String>,
        /// A new name
        #[arg(long)]
        name: Option<String>,
    },
    /// Cancel a reservation, with all its repeats
    Cancel {
        #[arg(value_parser = parse_id::<ReservationId>)]
        id: ReservationId,
    },
    /// Draw what is booked, against the plan's size
    Plan {
        /// Where the timeline starts, such as "tomorrow 18:00"
        #[arg(long, value_name = "TIME", default_value = "now")]
        from: String,
        /// How much time it shows, such as 12h [default: up to the last booking, or a week]
        #[arg(long = "for", value_name = "LENGTH", value_parser = humantime::parse_duration)]
        length: Option<Duration>,
    },
}

/// The path of the queue that has this reservation, which Hadoop's RM needs beside the id.
pub async fn plan_of(rm: &mut Rm, id: ReservationId) -> Result<String> {
    let plans = Plans::find(rm, None).await?;
    match plans.only() {
        Ok(only) => Ok(only.path.clone()),
        Err(_) => Ok(plans.get(rm, id, SystemTime::now().into()).await?.plan),
    }
}

impl Action for Reserve {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let clock = Clock::read()?;
        let mut desk = Desk { rm, queue: self.queue.as_deref(), json: self.json, clock };
        match self.command {
            None if self.words.is_empty() => bail!("say what to book, as in: heddle reserve \"{EXAMPLE}\""),
            None => desk.book(&self.words.join(" "), &self.name.unwrap_or_default()).await,
            Some(Command::Change { id, words, name }) => desk.change(id, &words.join(" "), name.or(self.name)).await,
            Some(Command::Cancel { id }) => desk.cancel(id).await,
            Some(Command::List { all, user, listing }) => desk.list(all, user.as_deref(), &listing).await,
            Some(Command::Plan { from, length }) => desk.draw(&from, length).await,
        }
    }
}

/// What all of the subcommands have.
struct Desk<'a> {
    rm: &'a mut Rm,
    queue: Option<&'a str>,
    json: bool,
    clock: Clock,
}

impl Desk<'_> {
    async fn book(&mut self, sentence: &str, name: &str) -> Result<()> {
        let definition = self.define(sentence, name, None)?;
        let plans = Plans::find(self.rm, self.queue).await?;
        let queue = Some(plans.only()?.path.clone());
        let proto::NewReservationReply { id } = self.rm.call("getNewReservation", &proto::Empty {}).await?;
        let request =
            proto::ReserveRequest { queue, definition: Some(proto::Definition::new(&definition, &plans.types)), id };
        self.send("submitReservation", &request).await?;
        self.confirm("Booked", &plans, id.to_model()?).await
    }

    async fn change(&mut self, id: ReservationId, sentence: &str, name: Option<String>) -> Result<()> {
        Wish::read(sentence).map_err(|bad| bad.shown_in(sentence))?;
        let plans = Plans::find(self.rm, self.queue).await?;
        let old = plans.get(self.rm, id, self.clock.now).await?.definition;
        let definition = self.define(sentence, name.as_deref().unwrap_or(&old.name), Some(&old))?;
        let definition = Some(proto::Definition::new(&definition, &plans.types));
        self.send("updateReservation", &proto::AmendRequest { definition, id: Some(id.into()) }).await?;
        self.confirm("Changed", &plans, id).await
    }

    async fn cancel(&mut self, id: ReservationId) -> Result<()> {
        let outcome = self.send("deleteReservation", &proto::CancelRequest { id: Some(id.into()) }).await;
        outcome.map_err(|error| anyhow!("{error}\n`heddle reserve list --all` shows what there is."))?;
        match self.json {
            true => print_json(&serde_json::json!({"id": id.to_string(), "state": "CANCELLED"})),
            false => print_line(&format!("Cancelled {id}.")),
        }
    }

    async fn list(&mut self, all: bool, user: Option<&str>, listing: &Listing) -> Result<()> {
        let (plans, now) = (Plans::find(self.rm, self.queue).await?, self.clock.now);
        let mut bookings = Vec::from_iter(self.list_each(&plans, now).await?.into_iter().flat_map(|(_, own)| own));
        bookings.retain(|booking| (all || booking.window().end > now) && user.is_none_or(|user| booking.user == user));
        let row = |booking: &Booking| {
            let plan = if plans.queues.len() > 1 { booking.plan.clone() } else { String::new() };
            let (id, state, when) = (booking.id.to_string(), booking.state(now), self.clock.show_span(&booking.span()));
            [id, state.to_owned(), plan, booking.user.clone(), booking.name(), when, describe(&booking.definition)]
        };
        listing.show(&bookings, self.json.then_some(|booking: &Booking| booking.as_json(now)), |shown| match shown {
            [] => "No reservations.".to_owned(),
            _ => table_sparing(
                &["WHAT", "USER", "QUEUE", "NAME"],
                ["RESERVATION", "STATE", "QUEUE", "USER", "NAME", "WHEN", "WHAT"],
                shown.iter().map(row),
            ),
        })
    }

    async fn draw(&mut self, from: &str, length: Option<Duration>) -> Result<()> {
        let start =
            read_moment(from).and_then(|start| start.as_start(&self.clock)).map_err(|bad| bad.shown_in(from))?;
        let length = length.map(|length| (Time(0) + length.min(LONGEST_DRAWING)).0);
        let (plans, mut timelines) = (Plans::find(self.rm, self.queue).await?, Vec::new());
        for (plan, bookings) in self.list_each(&plans, start).await? {
            timelines.push(Timeline::new(&plan.path, plan.guarantee, bookings, start, length));
        }
        if self.json {
            return print_json(&timelines.iter().map(Timeline::as_json).collect::<Value>());
        }
        let whole = Screen::or_usual();
        let screen = Screen { height: whole.height / timelines.len(), ..whole };
        print_line(
            &timelines.iter().map(|timeline| timeline.draw(screen, &self.clock)).collect::<Vec<_>>().join("\n\n"),
        )
    }

    /// A plan that refuses is noted and left out, unless all do.
    async fn list_each<'p>(&mut self, plans: &'p Plans, from: Time) -> Result<Vec<(&'p Queue, Vec<Booking>)>> {
        let mut listed = Vec::new();
        for (at, plan) in plans.queues.iter().enumerate() {
            match plans.list(self.rm, plan, None, from).await {
                Ok(bookings) => listed.push((plan, bookings)),
                Err(error) if listed.is_empty() && at + 1 == plans.queues.len() => return Err(error),
                Err(error) => note(&one_line(&format!("{} is left out: {error}", plan.path))),
            }
        }
        Ok(listed)
    }

    fn define(&self, sentence: &str, name: &str, old: Option<&Definition>) -> Result<Definition> {
        let drafter = Drafter { clock: &self.clock, step: (Time(0) + self.rm.settings.plan_step).0.clamp(1, 1 << 40) };
        Wish::read(sentence).and_then(|wish| drafter.define(&wish, name, old)).map_err(|bad| bad.shown_in(sentence))
    }

    async fn send(&mut self, method: &str, request: &impl prost::Message) -> Result<()> {
        let outcome = self.rm.call::<proto::Empty>(method, request).await;
        outcome.map(drop).map_err(|error| anyhow!(self.clock.localize(&error.to_string())))
    }

    /// The RM has chosen the times, so they are read back.
    async fn confirm(&mut self, done: &str, plans: &Plans, id: ReservationId) -> Result<()> {
        let now = Time::from(SystemTime::now());
        match plans.get(self.rm, id, now).await {
            Ok(booking) if self.json => print_json(&booking.as_json(now)),
            Ok(booking) => print_line(&format!("{done} {id} in {}.\n{}", booking.plan, self.receipt(&booking))),
            // It is booked all the same, and the id must not be lost.
            Err(error) => {
                note(&format!("cannot show its times: {error}"));
                match self.json {
                    true => print_json(&serde_json::json!({"id": id.to_string()})),
                    false => print_line(&format!("{done} {id}.")),
                }
            }
        }
    }

    fn receipt(&self, booking: &Booking) -> String {
        let (clock, start) = (&self.clock, booking.span().start);
        let slices = booking.slices.iter().take(SLICES_SHOWN);
        let mut slices: Vec<String> =
            slices.map(|(span, amount)| format!("{} from {}", amounts::size(*amount), clock.show_span(span))).collect();
        if booking.slices.len() > SLICES_SHOWN {
            let (more, end) = (booking.slices.len() - SLICES_SHOWN, clock.show(booking.span().end));
            slices.push(format!("and {more} more stretches, until {end}"));
        }
        // A period is a fixed length, so its repeats do not follow the clocks.
        let drift = clock.next_change(start).filter(|_| booking.definition.period > 3_600_000).map(|change| {
            let after = booking.clone().brought_to(Time(change.0 + booking.definition.period)).span().start;
            let (day, hour) = (clock.format(change, "%Y-%m-%d"), clock.format(after, "%H:%M"));
            format!("It does not follow the clocks: after they change on {day}, it starts at {hour}.")
        });
        fields([
            ("Name", one_line(&booking.name())),
            ("What", describe(&booking.definition)),
            ("Capacity", slices.join("\n")),
            ("Open", format!("{} ({})", clock.show_span(&booking.window()), clock.zone_name())),
            ("Note", drift.unwrap_or_default()),
            ("Run in it", format!("heddle run --reservation {} -- COMMAND", booking.id)),
        ])
    }
}
