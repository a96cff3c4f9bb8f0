use crate::sandbox::Sandbox;

#[test]
fn a_folder_is_one_program_with_its_tables() {
    let sandbox = Sandbox::with(&[
        ("rules/a.cep", "\u{feff}STREAM s (id TEXT); TABLE t (id TEXT KEY, v INT) FROM 't.csv';"),
        ("rules/b.cep", "RULE r SELECT t[id].v AS v FROM s;"),
        ("rules/t.csv", "id,v\na,1\n"),
    ]);
    sandbox.run("check rules").ends(0, &["1 stream, 1 table, 1 rule"]);
}

#[test]
fn a_mistake_has_its_place_and_a_way_out() {
    let sandbox = Sandbox::with(&[("r.cep", "STREAM s (speed INT);\nRULE r SELECT sped FROM s;")]);
    sandbox.run("check r.cep").ends(2, &["r.cep:2:15", "SELECT sped FROM", "`speed`"]);
    sandbox.run("check absent.cep").ends(2, &["absent.cep"]);
}
