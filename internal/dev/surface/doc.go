// Package surface holds, in testdata, all that releases have promised to programs. Its tests fail on a break.
package surface
