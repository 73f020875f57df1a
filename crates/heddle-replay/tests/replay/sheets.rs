//! Files as spreadsheets save them, and rows with mistakes.

use std::fs::File;

use crate::rig::{Rig, SMALL};

const CSV: &str = "app,user,submit_s,duration_s,tasks\nload,ann,0,12.5,20\nsort,bo,1.25,1500,3\n";
const SWIM: &str = "job0\t9\t9\t1762\t0\t14347\njob1\t18\t9\t3000000000\t609\t697\n";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_spreadsheets_copy_gives_the_same_report() {
    let csv = [
        "\u{feff}Monday's jobs;;;;\r\n;;;;\r\nApp;User;Submit (s);Duration (s);Tasks\r\nload;ann;0;12,5;20\r\n;;;;\r\n\r\nsort;bo;1,25;1.500;3\r\n".into(),
        "sep=,\rtasks, app, user, submit_s, duration_s,,\r20.0, \"load\", ann ,0,\"12,5\",,\r3,sort,bo,\"1,25\",1500,,".into(),
        utf16(&CSV.replace(',', "\t")),
    ];
    let swim = [
        "\u{feff}Day one;;;;;\r\n\r\njob0;9,0;9;1.762;0;14.347\r\n;;;;;\r\njob1;18;9;3.000.000.000;609;697\r\n".into(),
        "job0,9,9,1762,0,14347\njob1,18,9,3E+09,609,697".into(),
        utf16(SWIM),
    ];
    let rig = Rig::new("");
    for (clean, copies) in [(CSV, csv), (SWIM, swim)] {
        let expected = rig.report(clean, SMALL).html();
        for copy in copies {
            assert!(rig.report(&copy, SMALL).html() == expected, "{}", String::from_utf8_lossy(&copy));
        }
    }
}

#[test]
fn the_order_of_an_apps_rows_makes_no_difference() {
    let (rig, tasks, master) = (Rig::new(""), "a,0,10,5", "a,0,3600,0");
    let report = |one, other| rig.report(format!("app,submit_s,duration_s,tasks\n{one}\n{other}\n"), SMALL).html();
    assert!(report(tasks, master) == report(master, tasks));
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    let rig = Rig::new("");
    let with_row = |row: &str| format!("Title\n\n{CSV}\n\n{row}\n").replace('\n', "\r\n");
    let cases = [
        (with_row("x,ann,soon,1,1"), ":8: submit_s: \"soon\" is not a number"),
        (with_row("x,ann,1,-1,1"), ":8: duration_s: \"-1\" is below 0"),
        (with_row("x,ann,1,,1"), ":8: duration_s is empty"),
        (with_row("x,ann,1,1,2.5"), ":8: tasks: \"2.5\" is not a whole number"),
        (with_row("x,ann,1,2,5,1"), ":8: this row should have 5 cells, and has 6"),
        (with_row("Total,,1.25,1512.5,23"), ":8: this looks like a row of totals"),
        (with_row("x,1,2,5"), ":8: this row should have 5 cells, and has 4"),
        (with_row("\"x,ann,1,1,1\ny,ann,1,1,1"), ":8: a quote is opened and never closed"),
        (with_row("x,ann,1,1,\u{1b}[2J"), ":8: tasks: \"\\u{1b}[2J\" is not a number"),
        (with_row("x,ann,1,1,100000000"), ":8: this passes the limit of 100,000,000 tasks"),
        (with_row("x,ann,1,1e12,1"), ":8: this would run for more than the limit of 10 years"),
        (with_row("x,ann,1700000000,1,1"), ": \"x\" comes more than the limit of 10 years after \"load\""),
        ("submit_s;duration_s\n0;1.500\n".to_owned(), ":2: duration_s: \"1.500\" could be 1.5 or 1500"),
        (CSV.replace("duration_s", "seconds"), ":1: the header needs the column duration_s"),
        (CSV.replace("user", "arrival_s"), ":1: the columns arrival_s and submit_s mean the same"),
        ("id,a,b,c,d,e\njob,1,2,3,4,5\n".to_owned(), ":1: this is neither JSON, nor a SWIM job"),
        (SWIM.replace("1762", "many"), ":1: the input bytes: \"many\" is not a number"),
        (format!("{SWIM}job2\t20\n"), ":3: this row should have 6 cells, and has 2"),
        (" \n".to_owned(), ": is empty"),
    ];
    for (file, start) in cases {
        let error = rig.error(file);
        assert!(error.starts_with(start), "{error}");
    }
    assert!(rig.error([CSV.as_bytes(), b"caf\xe9,ann,1,1,1"].concat()).starts_with(":4: this is not UTF-8 text"));
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let rig = Rig::new("");
    let users: String = (0..10_001).map(|user| format!("u{user},0,1\n")).collect();
    assert!(
        rig.error(format!("user,submit_s,duration_s\n{users}"))
            .starts_with(":10002: this passes the limit of 10,000 users")
    );

    let refusal = |flags| rig.simulate(flags).map(|_| ()).unwrap_err().to_string();
    std::fs::write(rig.path("workload"), "submit_s,duration_s,tasks\n0,1,20000000\n").unwrap();
    assert!(refusal("--nodes 100000 --node-memory 1000000").contains("limit of 10,000,000 containers"));
    File::create(rig.path("workload")).unwrap().set_len((256 << 20) + 1).unwrap();
    assert!(refusal("").contains("larger than the limit of 256 MiB"));
}
