# What is installed besides the programs, the Debian package and the tarball.
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
configure_file(ldconfig.cmake.in ldconfig.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/ldconfig.cmake)
if(RDMATRACE_PRELOAD_ONLY)
  return()
endif()

install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR}
  FILES_MATCHING PATTERN *.md PATTERN *.png)
install(FILES rdmatrace-attach.service DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME rdmatrace)

set(man1 ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_MANDIR}/man1)
add_custom_command(OUTPUT ${man1}/rdmatrace.1
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-man-pages $<TARGET_FILE:rdmatrace> ${man1}
  DEPENDS rdmatrace make-man-pages help-to-man.awk rdmatrace.1.in)
add_custom_target(man_pages ALL DEPENDS ${man1}/rdmatrace.1)
install(DIRECTORY ${man1} DESTINATION ${CMAKE_INSTALL_MANDIR})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The rdmatrace authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "names the cause of failures in RDMA programs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "A preloaded library that watches a program's libibverbs and librdmacm calls,
and a command that records them with LTTng, joins the traces of a whole job,
and reports each root cause with its evidence.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/compress-man-pages.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# The libraries come from dpkg-shlibdeps. `record` also runs lttng-tools' daemons.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "lttng-tools (>= 2.13)")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "babeltrace2, bash-completion")
include(CPack)
