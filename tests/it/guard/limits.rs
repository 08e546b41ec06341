//! Input past a stated limit is refused by name. `sandbox` has the kernel's limits, and `events` a handler's time.

use serde_json::json;

use super::{boundary, with_server};
use crate::world::{User, skill_md};

#[test]
fn a_boundary_passes_at_its_limits_and_not_past_them() {
    let user = User::new();
    user.write("job/SKILL.md", skill_md("job", "Do the work."));
    let validate = |count: usize, length: usize| {
        let rule = |id| json!({"id": format!("r{id}"), "expression": format!("{:length$}", true)});
        user.write("job/ctxsec.yaml", boundary(&json!({"rules": Vec::from_iter((0..count).map(rule))}).to_string()));
        user.run("validate job")
    };
    validate(64, 4).ok();
    validate(65, 4).fails(2, "limit of 64 rules");
    validate(31, 2048).ok();
    validate(1, 2049).fails(2, "limit of 2048 bytes");
    validate(32, 2048).fails(2, "limit of 64 KiB");
}

#[test]
fn a_message_past_64_mib_is_refused() {
    let (user, message) = (with_server(), "a".repeat(65 << 20));
    user.pipe("hook", &message).fails(2, "limit of 64 MiB");
    user.pipe("run db", &message).fails(5, "limit of 64 MiB");
    assert_eq!(user.read("seen/messages"), "");
}
