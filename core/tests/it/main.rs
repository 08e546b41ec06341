mod address;
mod server;
