//! What runs first inside the sandbox: the bridge to the egress proxy, and the limits that the command inherits.

use std::collections::BTreeMap;
use std::error::Error as AnyError;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::process::{self, Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};
use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};
use sealpack_core::wire::Failure;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::{Orders, SOCKET, cannot};
use crate::guard::{detach, exit_code, locked};
use crate::{Error, Result};

const LIMITS: [(Resource, u64); 5] = [
    (Resource::Data, 8 << 30),
    (Resource::Fsize, 8 << 30),
    (Resource::Nproc, 2048),
    (Resource::Nofile, 4096),
    (Resource::Core, 0),
];

/// Ways into other processes or the kernel that no tool of a coding agent needs.
const DENIED: [libc::c_long; 17] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
    libc::SYS_syslog,
];

/// `sealpack confine`. Returns the command's exit status.
pub fn confine() -> Result<u8> {
    let mut control =
        UnixStream::connect(SOCKET).map_err(|_| Error::invalid("only Sealpack's sandbox runs this command"))?;
    let mut lines = BufReader::new(control.try_clone().map_err(cannot)?).lines().map_while(io::Result::ok);
    // There are no orders if the start was called off.
    let Some(orders) = lines.next() else { return Ok(1) };
    let orders: Orders = serde_json::from_str(&orders).map_err(cannot)?;
    let token = Arc::new(Mutex::new(orders.token.clone()));
    detach(&token, move |token| {
        lines.for_each(|renewed| *locked(token) = renewed);
        // The lease has ended, and everything in the sandbox ends with this process.
        process::exit(1);
    });
    let started = start(&orders, &token);
    let answer = serde_json::json!(started.as_ref().err().cloned().map(Failure::from));
    control.write_all(format!("{answer}\n").as_bytes()).map_err(cannot)?;
    started.map_or(Ok(1), |mut child| child.wait().map(exit_code).map_err(cannot))
}

fn start(orders: &Orders, token: &Arc<Mutex<String>>) -> Result<Child> {
    for (port, place) in &orders.forwarded {
        // A port below 1024 cannot be bound here, and is still reached through the proxy.
        for address in [SocketAddr::from((Ipv4Addr::LOCALHOST, *port)), (Ipv6Addr::LOCALHOST, *port).into()] {
            let _ = bridge(address, format!(" {place}"), token);
        }
    }
    let proxy = format!("http://{}", bridge((Ipv4Addr::LOCALHOST, 0).into(), String::new(), token).map_err(cannot)?);
    // Landlock and seccomp bind only this thread and what it starts, so the bridge keeps its socket.
    restrict(orders).map_err(cannot)?;
    let (program, args) = orders.command.split_first().ok_or_else(|| Error::invalid("there is no command"))?;
    let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &proxy));
    let started = Command::new(program)
        .args(args)
        .env_clear()
        .envs(&orders.env)
        .envs(proxies)
        .env("NODE_USE_ENV_PROXY", "1")
        .spawn();
    started.map_err(|cause| {
        Error::invalid(format!("cannot start `{program}` inside the boundary"))
            .cause(cause)
            .hint("its files must be readable there")
    })
}

/// Carries each connection to the egress proxy, behind the token and `place`.
fn bridge(address: SocketAddr, place: String, token: &Arc<Mutex<String>>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address)?;
    let address = listener.local_addr();
    detach(token, move |token| {
        for client in listener.incoming().flatten() {
            let first = format!("{}{place}\n", locked(token));
            let _ = thread::Builder::new().spawn(move || {
                let mut proxy = UnixStream::connect(SOCKET)?;
                client.set_nodelay(true)?;
                proxy.write_all(first.as_bytes()).map(|()| super::splice(&proxy, &proxy, &client))
            });
        }
    });
    address
}

fn restrict(orders: &Orders) -> Result<(), Box<dyn AnyError>> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    for (resource, limit) in LIMITS {
        let limit = Some(getrlimit(resource).maximum.map_or(limit, |present| present.min(limit)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    // The mounts already deny what a kernel's older Landlock does not know of.
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V3))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&orders.readable, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(&orders.writable, AccessFs::from_all(ABI::V3)))?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err(
            "the kernel has no Landlock, which needs Linux 5.13 with `landlock` among its security modules".into()
        );
    }
    seccompiler::apply_filter(&denials()?)?;
    Ok(seccompiler::apply_filter(&unfilterable())?)
}

fn denials() -> Result<BpfProgram, Box<dyn AnyError>> {
    use SeccompCmpOp::{MaskedEq, Ne};
    let argument =
        |index, test, value: libc::c_int| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
    let mut rules: BTreeMap<_, _> = DENIED.iter().map(|call| (*call, Vec::new())).collect();
    // A Unix socket in a readable folder, or a virtual machine's, would lead out past the network namespace.
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| argument(0, Ne, family));
    let conditions = [
        (libc::SYS_socket, families.into_iter().collect::<Result<_, _>>()?),
        // One of a pair of datagram sockets can still be aimed at any path.
        (libc::SYS_socketpair, vec![argument(1, MaskedEq(0b1110), libc::SOCK_DGRAM)?]),
        (libc::SYS_clone, vec![argument(0, MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?]),
    ];
    for (call, conditions) in conditions {
        rules.insert(call, vec![SeccompRule::new(conditions)?]);
    }
    let deny = SeccompAction::Errno(libc::EPERM as u32);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, deny, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

/// Says that `clone3`, whose flags no filter can see, and the x32 calls, which have other numbers, do not exist.
fn unfilterable() -> [sock_filter; 5] {
    let step = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, 1, 0, 0x4000_0000),
        step(libc::BPF_JMP | libc::BPF_JEQ, 0, 1, libc::SYS_clone3 as u32),
        step(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
    ]
}
