package proxy

import "countersign/proxy/internal/authoring/lint"

// Review lists the mistakes and warnings in a gateway's files, and its exposure.
type Review = lint.Report

// Check reviews the config file and its policy folders. It needs no network and no secrets. If dir
// is not "", Check reviews that folder instead of the configured ones, and file may be "".
func Check(file, dir string) (*Review, error) { return lint.Check(file, dir, "") }

// CheckAgainst is like Check, but also compares the policy folder with the older folder old. It
// reports each guard that was dropped without being listed under `removed`. That is a mistake in a
// version 2 folder, and a warning otherwise.
func CheckAgainst(file, dir, old string) (*Review, error) { return lint.Check(file, dir, old) }
