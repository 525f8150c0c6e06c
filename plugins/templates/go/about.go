package export_hermes_plugin_about

import (
	about "bindings/hermes_plugin_about"
	pattern "myplugin/export_hermes_plugin_pattern"

	wit "go.bytecodealliance.org/pkg/wit/types"
)

func Describe() about.Manifest {
	return about.Manifest{
		Name:        "@NAME@",
		Version:     "0.1.0",
		Description: "@ABOUT@",
		Tools:       pattern.Tools,
		MaxCostUsd:  wit.Some(pattern.MaxCostUsd),
	}
}
