//! The questions that are asked at a terminal, through util-linux's `script`.

use std::io::Write;
use std::process::Stdio;

use crate::world::{Output, User, World, binary};

fn typed(user: &User, line: &str, answers: &str) -> Output {
    let mut script = user.program("script");
    script.env("TERM", "xterm").args(["-qec", &format!("'{}' {line}", binary("sealpack").display()), "/dev/null"]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(answers.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs script"]
fn install_shows_the_unit_and_asks_about_code_separately() {
    let world = World::new();
    world.publisher.write("tool/run.py", "print('hello')\n");
    world.publish("tool", "1.0.0", "Run it.");
    for answers in ["\n", "y\nn\n"] {
        typed(&world, "install acme/tool", answers)
            .fails(3, "acme-2027-A (ed25519:")
            .says("run.py")
            .says("to run code");
        world.assert_nothing_installed();
        assert!(world.pin("skill:tool").is_null());
    }
    typed(&world, "install acme/tool", "y\nyes\n").ok();
    assert!(world.has(".claude/skills/tool/run.py"));

    world.publish("tool", "1.1.0", "Run it twice.");
    world.run("update").exits(4);
    typed(&world, "approve tool", "y\ny\n").ok().says("+Run it twice.");
    assert_eq!(world.pin("skill:tool")["version"], "1.1.0");
}
