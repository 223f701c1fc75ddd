// Package config finds sbx's files and reads its settings.
//
// Start at [Resolve], which gives a job its [Settings] from three sources:
//
//  1. a [Profile] in the user's config.toml, which [Load] reads;
//  2. the [Flags] of the command line;
//  3. the files of a [Project], once the user has trusted them.
//
// [Options] is the one table of a profile's keys, which are also the flags of
// `sbx run`. Each other table of config.toml has a file of its own here.
package config
