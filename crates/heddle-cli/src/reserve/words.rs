//! Reads what a person asks for. A sentence is a list of clauses, in any order, and any of them may be left out.

mod cursor;
mod moment;
#[cfg(test)]
mod tests;

use heddle_model::StageOrder;

pub(super) use self::cursor::{BadWords, Place};
use self::cursor::{Cursor, split};
pub(super) use self::moment::Moment;
use self::moment::TIME_FORMS;

pub(super) const EXAMPLE: &str = "20 containers of 4G for 2h, done by 06:00";
/// In bytes. It has room for as many stages as a plan takes.
const LONGEST_SENTENCE: usize = 16 << 10;

const CONTAINERS: &[&str] = &["containers", "container", "x"];
const CORES: &[&str] = &["cores", "core", "vcores", "vcore", "cpus", "cpu"];
const MASTERS: &[&str] = &["ams", "am", "application masters"];
const OPS: &[&str] = &["ops a second", "ops per second", "ops/s", "ops"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Wish {
    pub(super) stages: Vec<StageWish>,
    /// The number of the one stage that a change is for.
    pub(super) only_stage: Option<(i32, Place)>,
    /// From the word that joins the stages.
    pub(super) order: Option<StageOrder>,
    pub(super) allows_gaps: Option<(bool, Place)>,
    pub(super) start: Option<Moment>,
    pub(super) end: Option<End>,
    /// In milliseconds, or 0 for once.
    pub(super) period: Option<i64>,
    /// `Some(None)` takes the term away, as for the next.
    pub(super) ops: Option<Option<u32>>,
    pub(super) masters: Option<Option<u32>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct StageWish {
    pub(super) place: Place,
    pub(super) count: Option<i32>,
    pub(super) memory: Option<i64>,
    pub(super) cores: Option<i32>,
    /// `Some(None)` is all together.
    pub(super) gang: Option<Option<i32>>,
    pub(super) duration: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum End {
    By(Moment),
    /// A stage with no length of its own lasts until then.
    Until(Moment),
    /// Milliseconds after the start.
    Within(i64),
}

enum Clause {
    Joiner(StageOrder),
    Stage(i32),
    Count(i32),
    Memory(i64),
    Cores(i32),
    Gang(Option<i32>),
    Duration(i64),
    Gaps(bool),
    Start(Moment),
    End(End),
    Period(i64),
    Ops(Option<u32>),
    Masters(Option<u32>),
    Filler,
}

impl Wish {
    pub(super) fn read(sentence: &str) -> Result<Wish, BadWords> {
        if sentence.len() > LONGEST_SENTENCE {
            return Err(BadWords::at(&(0..0), format_args!("the words may take {LONGEST_SENTENCE} bytes")));
        }
        let words = split(sentence);
        let (mut words, mut wish) = (Cursor::new(&words), Wish::default());
        while !words.is_done() {
            let start = words;
            let clause = read_clause(&mut words)?;
            wish.add(clause, words.place_since(&start))?;
        }
        Ok(wish)
    }

    fn add(&mut self, clause: Clause, place: Place) -> Result<(), BadWords> {
        fn is_first<T>(slot: &mut Option<T>, value: T) -> bool {
            slot.replace(value).is_none()
        }
        let (is_new, what) = match clause {
            Clause::Filler => return Ok(()),
            Clause::Joiner(order) => return self.join(order, place),
            Clause::Count(count) => (
                is_first(&mut self.stage(&place).count, count),
                "the number of containers (to add a stage, put \"then\", \"and\" or \"or\" before it)",
            ),
            Clause::Memory(mib) => (is_first(&mut self.stage(&place).memory, mib), "the stage's memory"),
            Clause::Cores(cores) => (is_first(&mut self.stage(&place).cores, cores), "the number of cores"),
            Clause::Gang(gang) => (is_first(&mut self.stage(&place).gang, gang), "the number at a time"),
            Clause::Duration(length) => (is_first(&mut self.stage(&place).duration, length), "the stage's length"),
            Clause::Stage(number) => (is_first(&mut self.only_stage, (number, place.clone())), "the stage's number"),
            Clause::Gaps(allowed) => (is_first(&mut self.allows_gaps, (allowed, place.clone())), "the rule on gaps"),
            Clause::Start(start) => (is_first(&mut self.start, start), "the start"),
            Clause::End(end) => (is_first(&mut self.end, end), "the deadline"),
            Clause::Period(period) => (is_first(&mut self.period, period), "the period"),
            Clause::Ops(ops) => (is_first(&mut self.ops, ops), "the number of ops"),
            Clause::Masters(masters) => (is_first(&mut self.masters, masters), "the number of AMs"),
        };
        if is_new { Ok(()) } else { Err(BadWords::at(&place, format_args!("{what} is given twice: keep one"))) }
    }

    /// The one that is being read, which now reaches to this place.
    fn stage(&mut self, place: &Place) -> &mut StageWish {
        if self.stages.is_empty() {
            self.stages.push(StageWish { place: place.clone(), ..StageWish::default() });
        }
        let stage = self.stages.last_mut().expect("one has just been added");
        stage.place.end = place.end;
        stage
    }

    fn join(&mut self, order: StageOrder, place: Place) -> Result<(), BadWords> {
        if self.stages.is_empty() {
            return Err(BadWords::at(&place, format_args!("expected a stage before this, as in \"{EXAMPLE}\"")));
        } else if self.order.replace(order).is_some_and(|earlier| earlier != order) {
            return Err(BadWords::at(&place, "one word must join all the stages: \"then\", \"and\" or \"or\""));
        }
        self.stages.push(StageWish { place, ..StageWish::default() });
        Ok(())
    }
}

/// A sentence that is one time and nothing else.
pub(super) fn read_moment(sentence: &str) -> Result<Moment, BadWords> {
    let words = split(sentence);
    let mut words = Cursor::new(&words);
    Moment::read(&mut words).filter(|_| words.is_done()).ok_or_else(|| words.expected(TIME_FORMS))
}

fn read_clause(words: &mut Cursor<'_>) -> Result<Clause, BadWords> {
    let length =
        |words: &mut Cursor<'_>| words.length().ok_or_else(|| words.expected("a length such as 2h, 90m or 1h30m"));
    let moment = |words: &mut Cursor<'_>| Moment::read(words).ok_or_else(|| words.expected(TIME_FORMS));
    Ok(if words.take(&["and then", "then"]) {
        Clause::Joiner(StageOrder::InOrder)
    } else if words.take(&["or else", "or"]) {
        Clause::Joiner(StageOrder::Any)
    } else if words.take(&["and"]) {
        // It also joins the parts of one stage, as in "4G and 2 cores".
        let mut ahead = *words;
        let starts_stage = ahead.next().is_some() && ahead.take(CONTAINERS);
        if starts_stage { Clause::Joiner(StageOrder::All) } else { Clause::Filler }
    } else if words.take(&["without gaps", "with no gaps", "no gaps", "back to back"]) {
        Clause::Gaps(false)
    } else if words.take(&["with gaps"]) {
        Clause::Gaps(true)
    } else if words.take(&["without ops", "no ops"]) {
        Clause::Ops(None)
    } else if words.take(&["any number of ams"]) {
        Clause::Masters(None)
    } else if words.take(&["all together", "all at once"]) {
        Clause::Gang(None)
    } else if words.take(&["with", "each", "of memory", "memory"]) {
        Clause::Filler
    } else if words.take(&["stage"]) {
        Clause::Stage(read_number(words, "stage 2")?)
    } else if words.take(&["in gangs of"]) {
        Clause::Gang(Some(read_number(words, "in gangs of 5")?))
    } else if words.take(&["at most"]) {
        let count = read_number(words, "at most 20 AMs")?;
        let masters = words.take(MASTERS).then_some(Clause::Masters(Some(count.unsigned_abs())));
        masters.ok_or_else(|| words.expected("\"AMs\", as in \"at most 20 AMs\""))?
    } else if words.take(&["of"]) {
        let cores = words.attempt(|words| read_number(words, "").ok().filter(|_| words.take(CORES)).map(Clause::Cores));
        let size = cores.or_else(|| read_memory(words));
        size.ok_or_else(|| words.expected("a size such as 512M, 1.5G or 4G"))?
    } else if words.take(&["for"]) {
        Clause::Duration(length(words)?)
    } else if words.take(&["done within", "within"]) {
        Clause::End(End::Within(length(words)?))
    } else if words.take(&["done by", "done before", "finished by", "by", "before"]) {
        Clause::End(End::By(moment(words)?))
    } else if words.take(&["until", "till", "to"]) {
        Clause::End(End::Until(moment(words)?))
    } else if words.take(&["starting at", "starting from", "starting", "not before", "from", "after", "at"]) {
        Clause::Start(moment(words)?)
    } else if words.take(&["every day", "every night", "daily", "nightly"]) {
        Clause::Period(86_400_000)
    } else if words.take(&["every week", "weekly"]) {
        Clause::Period(7 * 86_400_000)
    } else if words.take(&["every hour", "hourly"]) {
        Clause::Period(3_600_000)
    } else if words.take(&["every"]) {
        Clause::Period(words.length().ok_or_else(|| words.expected("a period such as day, hour, 6h or 30m"))?)
    } else if words.take(&["only once", "once"]) {
        Clause::Period(0)
    } else {
        return read_bare(words);
    })
}

/// A clause that has no word to announce it.
fn read_bare(words: &mut Cursor<'_>) -> Result<Clause, BadWords> {
    // With nothing around it, 90m is as likely minutes as megabytes.
    let mut ahead = *words;
    let is_unclear = words.is_at_start() && ahead.length().is_some() && !ahead.take(&["each", "of memory", "memory"]);
    let size = |words: &mut Cursor<'_>| if is_unclear { None } else { read_memory(words) };
    if let Some(clause) = Moment::read(words).map(Clause::Start).or_else(|| size(words)) {
        return Ok(clause);
    } else if words.take(&["in"]) {
        return Err(words.expected("a length, as in \"in 30m\""));
    } else if words.take(&["a container", "one container"]) {
        return Ok(Clause::Count(1));
    } else if { *words }.length().is_some() {
        return Err(words.expected("\"for\", \"in\", \"within\" or \"every\" before a length, as in \"for 2h\""));
    } else if !{ *words }.next().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit() || c == '-')) {
        let complaint =
            format!("this word is not known here. Write it like \"{EXAMPLE}\"; `heddle reserve --help` has more");
        return Err(BadWords::at(&words.place(), complaint));
    }
    let number = read_number(words, "20 containers")?;
    let nouns = [
        (CONTAINERS, Clause::Count(number)),
        (CORES, Clause::Cores(number)),
        (&["at a time", "at once"], Clause::Gang(Some(number))),
        (OPS, Clause::Ops(Some(number.unsigned_abs()))),
        (MASTERS, Clause::Masters(Some(number.unsigned_abs()))),
    ];
    let found = nouns.into_iter().find(|(noun, _)| words.take(noun)).map(|(_, clause)| clause);
    found.ok_or_else(|| words.expected("\"containers\", \"cores\", \"at a time\", \"ops\" or \"AMs\" after a number"))
}

fn read_number(words: &mut Cursor<'_>, example: &str) -> Result<i32, BadWords> {
    let number = words.longest(1, |word| word.parse().ok().filter(|&number| number > 0));
    number.ok_or_else(|| words.expected(&format!("a whole number from 1 to {}, as in \"{example}\"", i32::MAX)))
}

/// It needs its unit: someone who writes "of 4" does not mean MiB.
fn read_memory(words: &mut Cursor<'_>) -> Option<Clause> {
    words
        .longest(2, |text| heddle_run::parse_memory(text).ok().filter(|_| text.ends_with(char::is_alphabetic)))
        .map(Clause::Memory)
}
