// Package browsertest tests the dashboard in headless Chromium. It is a module
// of its own so that users of otelsearch do not depend on a browser driver.
//
// To save screenshots, run "go test -screenshots DIR". The manual's picture is
// fleet-light-1100.png.
package browsertest
