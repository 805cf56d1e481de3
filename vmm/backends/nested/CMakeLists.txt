twinvm_module(nested twinvm_kvm PkgConfig::fuse)

# The recipe is compiled in, so that the program needs no file beside itself.
set(entries "")
foreach(name common.sh nested-host nested-init)
  set(path ${PROJECT_SOURCE_DIR}/images/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND entries "RecipeFile{\"${name}\", R\"recipe(${text})recipe\"},\n")
endforeach()
file(CONFIGURE OUTPUT recipe.inc CONTENT "@entries@" @ONLY)
target_include_directories(twinvm_nested PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
twinvm_optimise_lightly(twinvm_nested)
