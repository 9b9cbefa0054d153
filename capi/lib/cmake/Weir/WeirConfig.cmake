# find_package(Weir) defines the targets Weir::weir and Weir::amgxsh.
get_filename_component(_weir_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
foreach(_weir_name weir amgxsh)
  if(NOT TARGET Weir::${_weir_name})
    add_library(Weir::${_weir_name} SHARED IMPORTED)
    set_target_properties(Weir::${_weir_name} PROPERTIES
      IMPORTED_LOCATION "${_weir_prefix}/lib/lib${_weir_name}.so"
      IMPORTED_SONAME "lib${_weir_name}.so"
      INTERFACE_INCLUDE_DIRECTORIES "${_weir_prefix}/include")
  endif()
endforeach()
unset(_weir_name)
unset(_weir_prefix)
