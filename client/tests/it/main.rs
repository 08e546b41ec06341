mod agents;
mod config;
mod hosts;
mod reference;
