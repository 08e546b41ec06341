mod agents;
mod config;
mod guard;
mod hosts;
mod reference;
