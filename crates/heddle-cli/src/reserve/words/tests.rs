//! From a sentence to a definition, on a clock that stands still.

use heddle_model::{Definition, Resource, Stage, StageOrder, Terms};
use proptest::prelude::*;

use super::*;
use crate::clock::Clock;
use crate::clock::tests::{berlin, utc};
use crate::reserve::define::{Drafter, describe};

const HOUR: i64 = 3_600_000;
const STAGE: &str = "2 containers of 1G for 1h";

/// A Thursday, at a quarter of a second past 18:00 in Berlin.
fn evening() -> Clock {
    berlin("2030-01-31T17:00:00.250")
}

fn define(clock: &Clock, sentence: &str, old: Option<&Definition>) -> Result<Definition, BadWords> {
    Drafter { clock, step: 1000 }.define(&Wish::read(sentence)?, old.map_or("", |old| &old.name), old)
}

#[track_caller]
fn book(sentence: &str) -> Definition {
    define(&evening(), sentence, None).unwrap()
}

#[track_caller]
fn window(clock: &Clock, times: &str) -> String {
    let definition = define(clock, &format!("{STAGE} {times}"), None).unwrap();
    format!("{} {}", definition.arrival, definition.deadline).replace("2030-", "").replace(":00Z", "")
}

#[test]
fn the_example_is_read() {
    let stages = vec![Stage { size: Resource::new(4096, 1), count: 20, gang: 20, duration: 2 * HOUR }];
    let (arrival, deadline) = (utc("2030-01-31T17:00:01"), utc("2030-02-01T05:00"));
    let (name, order) = (String::new(), StageOrder::All);
    assert_eq!(book(EXAMPLE), Definition { name, arrival, deadline, order, stages, period: 0, priority: None });
}

#[test]
fn a_stage_can_be_said_in_many_ways() {
    let wanted = [Stage { size: Resource::new(1536, 2), count: 20, gang: 5, duration: 3 * HOUR / 2 }];
    for sentence in [
        "20 containers of 1.5G and 2 cores for 1h30m, 5 at a time",
        "20 Containers with 2 vcores and 1536 MB each, in gangs of 5, for 90 minutes.",
        "20 containers for 1h 30m, 1536M each, with 2 cores, 5 at a time",
        "1536M each, 20 containers for 90m with 2 cores, 5 at a time",
        "for 1 hour 30 min 5 at a time 20 x 1.5GiB with 2 cores",
        "  20 containers of 2 cores,1.5g of memory;for 1.5h\t5 at once\r\n",
    ] {
        assert_eq!(book(sentence).stages, wanted, "{sentence}");
    }
    assert_eq!(book("a container of 1G for an hour").stages[0].duration, HOUR);
}

#[test]
fn with_no_deadline_the_window_is_what_the_stages_need() {
    for (sentence, order, hours) in [
        ("6 containers of 1G for 1h, 2 at a time", StageOrder::All, 3),
        ("1 container of 1G for 2h and 3 containers of 2G and 2 cores for 1h", StageOrder::All, 2),
        ("4 containers of 1G for 1h or 2 containers of 1G for 2h", StageOrder::Any, 2),
        ("1 container of 1G for 2h and then 3 containers of 2G for 1h", StageOrder::InOrder, 3),
        ("1 container of 1G for 2h, then 3 containers of 2G for 1h, without gaps", StageOrder::InOrderWithoutGaps, 3),
    ] {
        let definition = book(sentence);
        assert_eq!(
            (definition.order, definition.deadline.0 - definition.arrival.0),
            (order, hours * HOUR),
            "{sentence}"
        );
    }
    let coarse = Drafter { clock: &evening(), step: 60_000 };
    let definition = coarse.define(&Wish::read("1 container of 1G for 61s").unwrap(), "", None).unwrap();
    assert_eq!((definition.arrival, definition.deadline), (utc("2030-01-31T17:01"), utc("2030-01-31T17:03")));
}

#[test]
fn times_are_local_and_the_next_to_come() {
    for (times, wanted) in [
        ("from 22:00 done by 6am", "01-31T21:00 02-01T05:00"),
        ("at 6 PM", "01-31T17:00:01Z 01-31T18:00:01Z"),
        ("at 17:00", "02-01T16:00 02-01T17:00"),
        ("tomorrow at 22:00 by 12am", "02-01T21:00 02-01T23:00"),
        ("from 9:30am tomorrow by 12pm", "02-01T08:30 02-01T11:00"),
        ("on thursday noon within 3h", "02-07T11:00 02-07T14:00"),
        ("from sat by sunday", "02-01T23:00 02-03T23:00"),
        ("today by midnight", "01-31T17:00:01Z 01-31T23:00"),
        ("from 2030-07-01 12:00 by 2030-07-01T18:00", "07-01T10:00 07-01T16:00"),
        ("from 2030-07-01T12:00:00Z by 15:00 UTC", "07-01T12:00 07-01T15:00"),
        ("in 30m", "01-31T17:30:01Z 01-31T18:30:01Z"),
        ("starting now, by 20:00", "01-31T17:00:01Z 01-31T19:00"),
    ] {
        assert_eq!(window(&evening(), times), wanted, "{times}");
    }
    assert_eq!(book("2 containers of 1G from 22:00 until 06:00").stages[0].duration, 8 * HOUR);
}

#[test]
fn the_clocks_may_change_overnight() {
    let (spring, autumn) = (berlin("2030-03-30T17:00"), berlin("2030-10-26T17:00"));
    assert_eq!(window(&spring, "from 22:00 by 06:00"), "03-30T21:00 03-31T04:00");
    assert_eq!(window(&spring, "tomorrow 18:00"), "03-31T16:00 03-31T17:00");
    let skipped = define(&spring, &format!("{STAGE} at 02:30"), None).unwrap_err();
    assert!(skipped.complaint.contains("there is no 2030-03-31 02:30"), "{skipped:?}");
    assert_eq!(window(&autumn, "from 22:00 by 06:00"), "10-26T20:00 10-27T05:00");
    assert_eq!(window(&autumn, "from 02:30 by 02:30"), "10-27T00:30 10-27T01:30");
}

#[test]
fn periods_and_terms_are_read() {
    let definition = book(&format!("{STAGE} every 6h with 500 ops and at most 20 AMs"));
    assert_eq!((definition.period, definition.name.as_str()), (6 * HOUR, "heddle.ams=20 heddle.ops=500"));
    assert_eq!(book(&format!("every day at 2am, {STAGE}")).period, 24 * HOUR);
}

#[test]
fn a_change_keeps_what_it_does_not_name() {
    let later = berlin("2030-01-31T17:30");
    let change = |old: &Definition, sentence: &str| define(&later, sentence, Some(old)).unwrap();
    let live = book("4 containers of 1G and 2 cores for 1h, with 9 ops");
    let longer = change(&live, "for 3h, 6 containers, at most 2 AMs");
    assert_eq!((longer.arrival, longer.deadline.0), (live.arrival, live.arrival.0 + 3 * HOUR));
    assert_eq!(describe(&longer), "6 containers of 1G and 2 cores for 3h, with 9 ops, at most 2 AMs");
    assert_eq!(Terms::of(&change(&longer, "no ops, any number of AMs").name), Ok(Terms::default()));
    assert_eq!(change(&live, "at 22:00").deadline, utc("2030-01-31T22:00"));
    assert_eq!(change(&live, "until 20:00").stages[0].duration, 2 * HOUR - 1000);

    let two = book("4 containers of 1G for 1h, 2 at a time, then 1 container of 2G for 1h, no gaps, by 06:00, daily");
    let changed = change(&two, "stage 1, 6 containers");
    assert_eq!((changed.stages[0].gang, changed.stages[1], changed.deadline), (2, two.stages[1], two.deadline));
    assert_eq!(change(&two, "of 1G then of 2G"), two);
    assert_eq!(describe(&change(&two, &format!("{STAGE}, once"))), STAGE);
    for (sentence, words) in [("for 2h", "it has 2 stages"), ("stage 3 for 2h", "it has 2"), ("at 07:00", "deadline")] {
        assert!(define(&later, sentence, Some(&two)).unwrap_err().complaint.contains(words), "{sentence}");
    }
}

#[test]
fn an_error_points_at_the_words_and_shows_a_right_form() {
    for (marked, form) in [
        ("20 [contaners] of 4G for 2h", "\"containers\""),
        ("20 containers of [4] for 2h", "4G"),
        ("20 containers of 4G for [2]", "2h"),
        ("20 containers of 4G for[]", "2h"),
        ("20 containers of 4G [2h]", "for 2h"),
        ("[90m]", "for 2h"),
        ("[0] containers of 4G for 2h", "20 containers"),
        ("[1,000] containers of 4G for 2h", "20 containers"),
        ("[9999999999] containers", "2147483647"),
        ("[20 containers of 4G] by 06:00", "for 2h"),
        ("[20 containers for 1h]", "of 4G"),
        ("[20 containers of 4G for 2h, 3 at a time]", "make it 18"),
        ("20 containers of 4G for 2h by [25:00]", "06:00"),
        ("20 containers of 4G for 2h by [6]", "6am"),
        ("20 containers of 4G for 2h by [2030-02-30]", "2030-01-31"),
        ("20 containers of 4G for 2h by [today 09:00]", "has passed"),
        ("20 containers of 4G for 2h from 2030-03-01 by [tomorrow]", "not after the start"),
        ("20 containers of 4G for 2h [for 3h]", "twice"),
        ("20 containers of 4G for 2h every [so] often", "6h"),
        ("20 containers of 4G for 2h [über]", EXAMPLE),
        ("1 x 1G for 1h then 1 x 1G for 1h [or] 1 x 1G for 1h", "one word"),
        ("1 x 1G for 1h or 1 x 1G for 1h [without gaps]", "\"then\""),
        ("1 x 1G for 1h [then]", "20 containers"),
        ("[]tomorrow", EXAMPLE),
    ] {
        let sentence = marked.replace(['[', ']'], "");
        let bad = define(&evening(), &sentence, None).unwrap_err();
        assert_eq!(bad.place, marked.find('[').unwrap()..marked.find(']').unwrap() - 1, "{marked}: {bad:?}");
        assert!(bad.complaint.contains(form), "{marked}: {bad:?}");
    }
    assert!(Wish::read("1 x 1G for 1h from 2030-02-01T12:00[America/New_York]").is_err());
    let shown = Wish::read("1 x 1G\nfor ever").unwrap_err().shown_in("1 x 1G\nfor ever").to_string();
    assert!(shown.ends_with("\n  1 x 1G for ever\n             ^^^^"), "{shown}");
}

fn any_word() -> impl Strategy<Value = String> {
    let known = "2147483647 1 5 containers of 4G 4000000T for 1ms 9999999y then and or at a time by from until within \
                 every in now tomorrow 9999-12-31 23:59 midnight 9999-12-30T21:00Z stage ops , . \u{1b} İ";
    prop_oneof![9 => prop::sample::select(known.split(' ').map(str::to_owned).collect::<Vec<_>>()), 1 => "\\PC{0,4}"]
}

proptest! {
    #[test]
    fn no_sentence_panics(words in prop::collection::vec(any_word(), 0..7), is_change: bool) {
        let (sentence, old) = (words.join(" "), book(EXAMPLE));
        let sentence = if is_change { sentence } else { format!("{STAGE} {sentence}") };
        match define(&evening(), &sentence, is_change.then_some(&old)) {
            Ok(definition) => prop_assert!(definition.arrival < definition.deadline),
            Err(bad) => prop_assert!(bad.shown_in(&sentence).to_string().ends_with('^')),
        }
    }

    #[test]
    fn a_description_reads_back(
        stages in prop::collection::vec((1..99_i32, 1..9_i32, 1..1_i64 << 21, 1..9_i64, 1..900 * HOUR), 2..4),
        order in prop::sample::select(&[StageOrder::Any, StageOrder::All, StageOrder::InOrder, StageOrder::InOrderWithoutGaps][..]),
        period in prop::sample::select(&[0, HOUR / 2, 24 * HOUR][..]),
    ) {
        let stage = |(gang, gangs, mib, cores, duration)| Stage { size: Resource::new(mib, cores), count: gang * gangs, gang, duration };
        let (stages, name) = (stages.into_iter().map(stage).collect(), "heddle.ams=1 heddle.ops=7".to_owned());
        let definition = Definition { stages, order, period, name, ..book(EXAMPLE) };
        prop_assert_eq!(book(&format!("{}, by 06:00", describe(&definition))), definition);
    }
}
