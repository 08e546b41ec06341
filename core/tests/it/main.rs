mod address;
mod archive;
mod head;
mod log;
mod server;
mod signature;
mod skill;
mod support;
