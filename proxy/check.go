package proxy

import "countersign/proxy/internal/authoring/lint"

// Review lists the mistakes and warnings in a gateway's files, and its exposure.
type Review = lint.Report

// Check reviews the operator's file and its policy folders, with no network and no
// secrets. A dir takes the place of those folders, and then file may be "".
func Check(file, dir string) (*Review, error) { return lint.Check(file, dir, "") }

// CheckAgainst is Check, and also finds each guard of the folder old that the
// policy folder drops without saying so. In version 2 that is a mistake.
func CheckAgainst(file, dir, old string) (*Review, error) { return lint.Check(file, dir, old) }
