package config

// Settings is all the configuration of one job.
type Settings struct {
	Paths   Paths
	Config  *Config // the user's config.toml
	Profile Profile // with the flags and the project's trusted files applied
}
