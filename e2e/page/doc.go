// Package page tests the web page and CORS in headless Chromium.
package page
