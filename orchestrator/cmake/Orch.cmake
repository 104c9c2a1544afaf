# Builds and verifies an orch recipe as part of a CMake project.
#
#   orch_add_library(<name> RECIPE <file> [TARGET <name>] [OPTION_SET <name>])
#   target_link_libraries(app PRIVATE <name>)
#   orch_install(<name> [EXPORT <set>])
#
# Without TARGET, orch chooses one from the compiler and its flags. Set ORCH_EXECUTABLE to use
# another orch than the one that this file came with.

if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "Orch.cmake needs CMake 3.21 or later, but this is ${CMAKE_VERSION}")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

find_program(ORCH_EXECUTABLE orch
  HINTS
    "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin"   # from lib/python3.x/site-packages
    "${CMAKE_CURRENT_LIST_DIR}/../../../../Scripts"  # from Lib/site-packages, on Windows
    "${CMAKE_CURRENT_LIST_DIR}/../../.venv/bin"      # from a clone
  DOC "The orch command"
  NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)

function(orch_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "RECIPE;TARGET;OPTION_SET" "")
  if(NOT DEFINED arg_RECIPE OR DEFINED arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES)
    list(JOIN ARGV " " given)
    message(FATAL_ERROR "expected orch_add_library(<name> RECIPE <file> [TARGET <name>] "
      "[OPTION_SET <name>]), got orch_add_library(${given})")
  endif()
  get_filename_component(recipe "${arg_RECIPE}" ABSOLUTE)
  if(NOT EXISTS "${recipe}" OR IS_DIRECTORY "${recipe}")
    message(FATAL_ERROR "orch_add_library(${name}): there is no file ${recipe}")
  endif()
  set(root "${CMAKE_CURRENT_BINARY_DIR}/${name}.orch")
  _orch_describe("${recipe}" "${root}")
  include("${root}/recipe.cmake")  # It sets recipe_name, headers and has_fortran_module.

  # Each configuration has its own flags, and so perhaps its own target.
  set(folder "${name}.orch")
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(is_multi_config)
    string(APPEND folder "/$<CONFIG>")
  endif()
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
  set(library "${CMAKE_STATIC_LIBRARY_PREFIX}${recipe_name}${CMAKE_STATIC_LIBRARY_SUFFIX}")
  list(TRANSFORM headers PREPEND "${out}/include/")

  # CMake does not quote brackets for the shell. After an =, a path matches no other as a wildcard.
  set(flags "--recipe=${recipe}")
  set(probe "")
  if(DEFINED arg_OPTION_SET)
    list(APPEND flags "--option-set=${arg_OPTION_SET}")
  endif()
  if(DEFINED arg_TARGET)
    list(APPEND flags "--target=${arg_TARGET}")
  else()
    _orch_add_probe(${name}_probe "${root}")
    list(APPEND flags "--probe=$<TARGET_OBJECTS:${name}_probe>")
    set(probe ${name}_probe "$<TARGET_OBJECTS:${name}_probe>")
  endif()

  # Only the stamp is always renewed, so unchanged bytes are neither compiled nor linked again.
  add_custom_command(
    OUTPUT "${out}/stamp"
    BYPRODUCTS "${out}/${library}" ${headers}
    COMMAND "${ORCH_EXECUTABLE}" cmake-build "${folder}" "${library}" ${flags}
    # For Make, CMake adds each depfile to this list and drops nothing from it. A file that has
    # been renamed would then run orch in every build.
    COMMAND "${CMAKE_COMMAND}" -E rm -f "CMakeFiles/${name}_orch.dir/compiler_depend.internal"
    DEPENDS ${probe}
    DEPFILE "${out}/stamp.d"
    COMMENT "Building and verifying ${name} with orch"
    VERBATIM)
  add_custom_target(${name}_orch ALL DEPENDS "${out}/stamp")

  add_library(${name} INTERFACE)
  add_library(${name}::${name} ALIAS ${name})
  add_dependencies(${name} ${name}_orch)
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${out}/include>")
  target_link_libraries(${name} INTERFACE "$<BUILD_INTERFACE:${out}/${library}>")
  set_target_properties(${name} PROPERTIES
    ORCH_LIBRARY "${out}/${library}" ORCH_HEADERS "${headers}")

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(has_fortran_module AND "Fortran" IN_LIST languages)
    add_library(${name}_fortran STATIC EXCLUDE_FROM_ALL "${out}/include/${recipe_name}.f90")
    add_dependencies(${name}_fortran ${name}_orch)
    set_target_properties(${name}_fortran PROPERTIES
      Fortran_MODULE_DIRECTORY "${root}/modules" POSITION_INDEPENDENT_CODE ON)
    target_include_directories(${name}_fortran INTERFACE
      "$<$<COMPILE_LANGUAGE:Fortran>:${root}/modules>")
    target_link_libraries(${name} INTERFACE "$<BUILD_INTERFACE:${name}_fortran>")
  endif()
endfunction()

# install(TARGETS) alone installs no file, since CMake did not make the library.
function(orch_install name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXPORT" "")
  get_target_property(library ${name} ORCH_LIBRARY)
  if(NOT library OR DEFINED arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "expected orch_install(<name> [EXPORT <set>]), with a name from "
      "orch_add_library")
  endif()
  include(GNUInstallDirs)
  get_target_property(headers ${name} ORCH_HEADERS)
  install(FILES "${library}" TYPE LIB)
  install(FILES ${headers} TYPE INCLUDE)
  if(DEFINED arg_EXPORT)
    cmake_path(GET library FILENAME file)
    set(installed "${CMAKE_INSTALL_LIBDIR}/${file}")
    if(NOT IS_ABSOLUTE "${installed}")
      string(PREPEND installed "$<INSTALL_PREFIX>/")
    endif()
    target_link_libraries(${name} INTERFACE "$<INSTALL_INTERFACE:${installed}>")
    install(TARGETS ${name} EXPORT ${arg_EXPORT} INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  endif()
endfunction()

# Ninja must know the headers' names in advance, and only the recipe has them.
function(_orch_describe recipe root)
  # The probe's source comes from this module, which an upgrade or a `git pull` may change.
  get_filename_component(module
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../target/compiler_facts.py" ABSOLUTE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${recipe}" "${module}")
  file(SHA256 "${recipe}" content)
  file(TIMESTAMP "${module}" installed UTC)
  string(SHA256 key "${recipe} ${content} ${ORCH_EXECUTABLE} ${installed}")
  set(last_key "")
  if(EXISTS "${root}/key")
    file(READ "${root}/key" last_key)
  endif()
  if(NOT key STREQUAL last_key)
    execute_process(COMMAND "${ORCH_EXECUTABLE}" cmake-configure "${recipe}" "${root}"
      RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "${ORCH_EXECUTABLE} could not load ${recipe} (${status})")
    endif()
    file(WRITE "${root}/key" "${key}")
  endif()
endfunction()

# The probe is a target like any other, so it gets every flag that the project's own sources get.
function(_orch_add_probe probe root)
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${root}/probe.c")
  elseif(CMAKE_CXX_COMPILER_LOADED)
    set(source "${root}/probe.cpp")
  else()
    message(FATAL_ERROR "orch_add_library asks the C or C++ compiler which target to build; "
      "add C to the project's languages, or name a TARGET")
  endif()
  add_library(${probe} OBJECT EXCLUDE_FROM_ALL "${source}")
  set_target_properties(${probe} PROPERTIES
    C_CLANG_TIDY "" CXX_CLANG_TIDY "" EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
endfunction()

cmake_policy(POP)
