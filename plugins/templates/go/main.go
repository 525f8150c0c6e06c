// Each interface that the plugin exports is a package beside this file.
package main

import _ "bindings/wit_exports"

func main() {}
