//! Tests the summaries, exports and reports of a trace. `scripts/test-viewers` gives the page to a browser, and the
//! table to DuckDB.

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::json;

use crate::*;

#[test]
fn the_timeline_has_calls_copies_and_what_each_launch_waited_for() {
    let folder = record("timeline", &[], "push phase streams pop");
    let timeline: Value = serde_json::from_str(&read(&["export", &folder, "--format=perfetto"])).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let named = |name: &str| events.iter().filter(|event| event["name"] == name).collect::<Vec<_>>();
    let counts = ["cuLaunchKernel", "phase", "allocate", "fill", "copy from device to pageable"]
        .map(|name| named(name).len());
    assert_eq!(counts, [4, 1, 3, 3, 1]);

    let [first, second, third, last] = named("strided")[..] else { panic!("{timeline}") };
    let ids = |events: &[&Value]| events.iter().map(|event| event["args"]["task"].clone()).collect::<Value>();
    // A blocking stream follows the legacy one, and the reverse. An event counts although it has long happened.
    assert_eq!(first["args"]["after"], ids(&named("fill")[2..]));
    assert_eq!(second["args"]["after"], json!([]));
    assert_eq!(third["args"]["after"], ids(&[first, second]));
    assert_eq!(last["args"]["after"], ids(&[named("fill")[2], first]));
    assert!(second["tid"] == third["tid"] && first["tid"] != third["tid"]);
    assert_eq!(first["args"]["arguments"][0], named("allocate")[2]["args"]["address"]);
    assert_eq!(first["args"]["arguments"][2], "1");
}

fn to_json(field: &Field) -> Value {
    match field {
        Field::Int(number) => json!(number),
        Field::Long(number) => json!(number),
        Field::Str(text) => json!(text),
        Field::ListInternal(list) => list.elements().iter().map(to_json).collect(),
        other => panic!("{other}"),
    }
}

#[test]
fn parquet_has_the_rows_of_jsonl() {
    let folder = record("parquet", &[PAPER, ROWS], "paper wander 10");
    let path = format!("{folder}/rows.parquet");
    read(&["export", &folder, "--format=parquet", "-o", &path]);
    let file = SerializedFileReader::new(fs::File::open(path).unwrap()).unwrap();
    let table = file.get_row_iter(None).unwrap().map(|row| {
        let columns = row.unwrap().into_columns().into_iter().filter(|(_, field)| *field != Field::Null);
        columns.map(|(name, field)| (name, to_json(&field))).collect::<Value>()
    });
    assert!(table.collect::<Vec<_>>() == rows(&folder));
}

#[test]
fn the_summary_and_the_page_name_the_lines_at_fault() {
    let folder = record("page", &[], "patterns push <i>range</i> copy pop");
    let path = format!("{folder}/page.html");
    read(&["report", &folder, "-o", &path]);
    let (page, table) = (fs::read_to_string(path).unwrap(), read(&["summary", &folder]));
    let (load, bank) = (line_of("</script>"), line_of("bank"));
    assert!(table.contains(&format!("Uncoalesced global load at app.cu:{load} in strided")), "{table}");
    assert!(
        table.contains(&format!("Bank conflicts in a shared store at app.cu:{bank} in banked")),
        "{table}"
    );
    assert!(table.contains("read addresses that are 128 bytes apart") && !table.contains("global store at"));
    for fragment in
        [&format!(">app.cu:{load}</a>"), "&lt;/script&gt;&lt;b id=", "&lt;i&gt;range", "ld.global.f32"]
    {
        assert!(page.contains(fragment), "{fragment}");
    }
    for fragment in ["<b id", "<i>", "src=", "http"] {
        assert!(!page.contains(fragment), "{fragment}");
    }
    let divergent = read(&["summary", &record("divergent", &[], "wander 50")]);
    assert!(divergent.contains("Divergent branch at app.cu:"), "{divergent}");
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let (folder, path) = (record("no rows", &[], "copy"), scratch_file("kept.jsonl", "kept"));
    expect(&mut cuda_sim(&["trace", "export", &folder, "--format=jsonl", "-o", &path]), 1, "--trace-detail");
    assert_eq!(fs::read_to_string(path).unwrap(), "kept");
    expect(&mut cuda_sim(&["trace", "report", &folder, "-o", "/dev/full"]), 1, "No space left");
    expect(&mut cuda_sim(&["trace", "export", &folder, "--format=csv"]), 2, "perfetto, jsonl, parquet");
}
